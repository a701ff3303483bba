"""Generates the README's figures and the API reference. Run it with ``make docs``."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
