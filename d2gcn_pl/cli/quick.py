"""Parsing the usual flags of ``inspect`` and ``predict`` without Lightning, which loads slowly."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import yaml
from jsonargparse import ArgumentError, ArgumentParser

from d2gcn_pl.data.sources import Source
from d2gcn_pl.errors import InputError

_RANK_COUNTS = "WORLD_SIZE", "SLURM_NTASKS"


def parse_quickly(args: list[str], add_options: Callable[[Any], None]) -> dict[str, Any] | None:
    """The values of a command's own options, with only the ``data`` settings that were given.

    The result is None if the command line needs a run's whole parser: for a config, a setting of
    the trainer, the model or the batches, several ranks, or the message about a mistake.
    """
    if any(os.environ.get(name, "1") != "1" for name in _RANK_COUNTS):
        return None
    if any("{" in arg for arg in args):  # YAML, which the whole parser checks for repeated keys
        return None
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    add_options(parser)
    own = parser.get_defaults().as_dict()
    parser.add_class_arguments(Source, "data", instantiate=False, skip={"graph"})
    parser.add_argument("--data.graph", type=str | None)
    parser.add_argument("--ckpt_path", type=str | None)
    try:
        given = parser.parse_args(args, defaults=False).as_dict()
    except ArgumentError:
        return None
    return {"data": {}, "ckpt_path": None} | own | given


def overlaid(settings: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The ``data`` settings with others in their place, also within the groups of options."""
    groups = {name for name, value in given.items() if isinstance(value, dict)}
    return {**settings, **given} | {name: settings.get(name, {}) | given[name] for name in groups}


def parse_ids(text: str) -> list[str]:
    """Read ``--nodes``. Every id stays text, so that 007 is not 7."""
    try:
        ids = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError:
        ids = None
    ids = [ids] if isinstance(ids, str) else ids
    if not ids or not isinstance(ids, list) or not all(isinstance(each, str) for each in ids):
        raise InputError(
            f"--nodes is {text!r}; give ids as '[id, ...]', with double quotes around any id that "
            "has punctuation."
        )
    return ids
