"""A sweep's file: a grid of settings, its seeds and its control."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self

import yaml

from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.runs.config_files import find_config, refuse_repeats

MAX_TRIALS = 100_000
_KEYS = (
    "format_version",
    "settings",
    "grid",
    "seeds",
    "first_seed",
    "control",
    "split_by",
    "metrics",
)
_OUR_SETTINGS = {"seed_everything": "seeds", "trainer.default_root_dir": "--output"}

Layer = dict[str, Any]
"""Settings of ``fit`` by dotted key, and perhaps ``config`` and ``seeds``."""

Labels = dict[str, str]
"""The option taken on each axis."""


@dataclass(frozen=True)
class Cell:
    """A point of the grid: its labels, the flags that it gives ``fit``, and its number of seeds."""

    labels: Labels
    flags: list[str]
    seeds: int


@dataclass(frozen=True)
class Sweep:
    """A checked sweep file. docs/sweeps.md describes the format."""

    name: str
    axes: dict[str, list[str]]
    cells: list[Cell]
    control: Labels
    split_by: str | None
    metrics: list[str]
    first_seed: int

    @classmethod
    def read(cls, path: Path, flags: Sequence[str] = ()) -> Self:
        """Read a file. ``flags`` are more of ``fit``'s, which only the grid's options override."""
        file = find_config(path)
        try:
            text = file.read_text(encoding="utf-8")
            refuse_repeats(text, "the file")
            return cls._from_mapping(yaml.safe_load(text), path, flags)
        except (yaml.YAMLError, ValueError) as error:
            raise InputError(f"Cannot use the sweep {path}: {error}") from error

    @classmethod
    def _from_mapping(cls, given: Any, path: Path, flags: Sequence[str]) -> Self:
        for key in _checked("the file", given, dict):
            _require_choice("a key", key, _KEYS)
        _require_choice("format_version", given.get("format_version", 1), [1])
        grid = {
            str(axis): _options(str(axis), options)
            for axis, options in _checked("grid", given.get("grid"), dict).items()
        }
        axes = {axis: list(options) for axis, options in grid.items()}
        shared = _checked("settings", given.get("settings", {}), dict, may_be_empty=True)
        shared = {"seeds": given.get("seeds", 5)} | shared
        require_range("the number of cells", math.prod(map(len, axes.values())), 1, MAX_TRIALS)
        cells = []
        for choice in product(*axes.values()):
            labels = dict(zip(axes, choice, strict=True))
            options = [grid[axis][label] for axis, label in labels.items()]
            cells.append(_cell(labels, shared, flags, options, path.parent))
        require_range("the number of trials", sum(cell.seeds for cell in cells), 1, MAX_TRIALS)

        control = _checked("control", given.get("control", {}), dict, may_be_empty=True)
        for axis, value in control.items():
            _require_choice("control's axis", axis, axes)
            _require_choice(f"control's {axis}", _text(value), axes[axis])
        if (split_by := given.get("split_by")) is not None:
            _require_choice("split_by", split_by, list(axes)[:-1])
        metrics = _checked("metrics", given.get("metrics", ["test/acc"]), list)
        control = {axis: _text(value) for axis, value in control.items()}
        first_seed = given.get("first_seed", 0)
        if type(first_seed) is not int or not 0 <= first_seed < 2**31:
            raise InputError(f"first_seed is {first_seed!r:.60}; give an integer from 0.")
        return cls(path.stem, axes, cells, control, split_by, list(map(str, metrics)), first_seed)


def _options(axis: str, options: Any) -> dict[str, Layer]:
    """An axis as settings by label. A list holds values for the setting that names the axis."""
    if isinstance(options, list) and options:
        labelled = {_text(value): {axis: value} for value in options}
    else:
        labelled = {
            _text(label): _checked(f"option {label} of {axis}", settings, dict, may_be_empty=True)
            for label, settings in _checked(f"axis {axis}", options, dict).items()
        }
    if len(labelled) < len(options):
        raise InputError(f"axis {axis} repeats an option; list each once.")
    return labelled


def _cell(
    labels: Labels, shared: Layer, flags: Sequence[str], options: list[Layer], folder: Path
) -> Cell:
    """Config files come first and the options last, so that no label can be made untrue."""
    args, seeds = [], 0
    for layer in (shared, *options):
        names = layer.get("config", [])
        for name in names if isinstance(names, list) else [names]:
            args.append(f"--config={find_config(_checked('config', name, str), folder)}")
        seeds = _checked("seeds", layer.get("seeds", seeds), int)
    require_range("seeds", seeds, 1, MAX_TRIALS)
    args += [*_flags([shared]), *flags, *_flags(options)]
    for key, remedy in _OUR_SETTINGS.items():
        if any(arg.partition("=")[0] == f"--{key}" for arg in args):
            raise InputError(f"the sweep sets {key} for each trial; use {remedy}.")
    return Cell(labels, args, seeds)


def _flags(layers: list[Layer]) -> list[str]:
    pairs = (pair for layer in layers for pair in layer.items())
    return [f"--{key}={_text(value)}" for key, value in pairs if key not in ("config", "seeds")]


def _text(value: Any) -> str:
    """A value as a command line would give it."""
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _checked(name: str, value: Any, kind: type, may_be_empty: bool = False) -> Any:
    if type(value) is not kind or not (value or may_be_empty):
        wanted = {dict: "a mapping", list: "a list", int: "a count above 0", str: "a path"}[kind]
        raise InputError(f"{name} is {value!r:.60}; give {wanted}.")
    return value


def _require_choice(name: str, value: Any, choices: Any) -> None:
    if value not in list(choices):
        raise InputError(f"{name} is {value!r}; choose from {list(choices)}.")
