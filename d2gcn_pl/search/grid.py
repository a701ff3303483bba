"""Reading a sweep file: a grid of settings, the splits and seeds to repeat over, and a control."""

import json
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any, Self

import yaml

from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.runs.config_files import find_config, refuse_repeats

log = logging.getLogger(__name__)

MAX_TRIALS = 100_000
_KEYS = (
    "format_version",
    "settings",
    "grid",
    "seeds",
    "splits",
    "first_seed",
    "control",
    "split_by",
    "metrics",
)
_NOT_FLAGS = ("config", "seeds", "splits")
_SET_BY_THE_SWEEP = {"seed_everything": "seeds", "trainer.default_root_dir": "--output"}
_SPLIT_INDEX = "data.split.index"
_SPLIT_SETTINGS = {_SPLIT_INDEX, "data.split.seed"}

Settings = dict[str, Any]
"""Settings of ``fit`` by dotted key. They may also hold ``config``, ``seeds`` and ``splits``."""

Labels = dict[str, str]
"""The label of the option that is taken on each axis."""


@dataclass(frozen=True)
class Cell:
    """One combination of options, on one split.

    Args:
        labels: Its option on every axis, including the axes that choose the split.
        flags: The arguments that it passes to ``fit``.
        seeds: The number of seeds that it is trained with.
    """

    labels: Labels
    flags: list[str]
    seeds: int


@dataclass(frozen=True)
class Sweep:
    """A validated sweep file. docs/sweeps.md describes the format.

    Args:
        name: The file's name without its suffix, which also names the report.
        axes: The option labels of each axis that the report compares.
        split_axes: The axes that only choose the data split. The report pools over them.
        cells: Every combination of options.
        control: The options of the baseline that the other options are compared with.
        split_by: The axis whose options each get a table of their own.
        metrics: The metrics to tabulate and plot.
        first_seed: The first seed of every cell.
    """

    name: str
    axes: dict[str, list[str]]
    split_axes: list[str]
    cells: list[Cell]
    control: Labels
    split_by: str | None
    metrics: list[str]
    first_seed: int

    @property
    def table_axes(self) -> list[str]:
        """The axes on which the rows of one table differ."""
        return [axis for axis in self.axes if axis != self.split_by]

    @classmethod
    def read(cls, path: Path, flags: Sequence[str] = ()) -> Self:
        """Read a sweep file.

        ``flags`` are further arguments of ``fit``. They override the file's shared settings, and
        the grid's options override them.
        """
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
        shared = _checked("settings", given.get("settings", {}), dict, may_be_empty=True)
        shared = {"seeds": given.get("seeds", 5), "splits": given.get("splits")} | shared
        require_range("the number of cells", math.prod(map(len, grid.values())), 1, MAX_TRIALS)
        cells = list(islice(_cells(grid, shared, flags, path.parent), MAX_TRIALS + 1))
        if len(cells) > MAX_TRIALS:
            raise InputError(f"it has over {MAX_TRIALS} trials; use fewer splits or options.")
        require_range("the number of trials", sum(cell.seeds for cell in cells), 1, MAX_TRIALS)

        if (split_by := given.get("split_by")) is not None:
            _require_choice("split_by", split_by, list(grid)[:-1])
        axes = {
            axis: list(options)
            for axis, options in grid.items()
            if axis == split_by or not _only_chooses_the_split(options.values())
        }
        split_axes = [axis for axis in cells[0].labels if axis not in axes]
        control = _control(given.get("control", {}), grid, split_axes)
        metrics = list(map(str, _checked("metrics", given.get("metrics", ["test/acc"]), list)))
        first_seed = given.get("first_seed", 0)
        if type(first_seed) is not int or not 0 <= first_seed < 2**31:
            raise InputError(f"first_seed is {first_seed!r:.60}; give an integer from 0.")
        return cls(path.stem, axes, split_axes, cells, control, split_by, metrics, first_seed)


def _options(axis: str, options: Any) -> dict[str, Settings]:
    """Return each option's settings by label. A list holds values of the setting ``axis``."""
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


def _only_chooses_the_split(options: Iterable[Settings]) -> bool:
    """Whether the options of an axis differ in the split's index or seed, and in nothing else."""
    settings = [set(_flattened(option)) for option in options]
    common = set.intersection(*settings) if len(settings) > 1 else set()
    differing = {key for key, _ in set.union(*settings) - common} - {"seeds"}
    return bool(differing) and differing <= _SPLIT_SETTINGS


def _flattened(settings: Settings, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield dotted keys and their values, whether or not the settings were written nested."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", _text(value)


def _control(given: Any, grid: dict[str, dict[str, Settings]], split_axes: list[str]) -> Labels:
    control = {}
    for axis, option in _checked("control", given, dict, may_be_empty=True).items():
        _require_choice("control's axis", axis, grid)
        _require_choice(f"control's {axis}", _text(option), grid[axis])
        if axis in split_axes:
            log.warning("The control's %s is ignored, as the report pools over splits.", axis)
        else:
            control[axis] = _text(option)
    return control


def _cells(
    grid: dict[str, dict[str, Settings]], shared: Settings, flags: Sequence[str], folder: Path
) -> Iterator[Cell]:
    """Yield a cell for each combination of options, and for each of its ``splits``."""
    every_option = [option for options in grid.values() for option in options.values()]
    has_splits = any(settings.get("splits") is not None for settings in (shared, *every_option))
    if has_splits and (
        _SPLIT_INDEX in grid or any(_SPLIT_INDEX in dict(_flattened(o)) for o in every_option)
    ):
        raise InputError(f"splits and the grid both set {_SPLIT_INDEX}; remove one of them.")
    for choice in product(*grid.values()):
        labels = dict(zip(grid, choice, strict=True))
        options = [grid[axis][label] for axis, label in labels.items()]
        args = _arguments(shared, flags, options, folder)
        merged = {key: value for settings in (shared, *options) for key, value in settings.items()}
        seeds = _count("seeds", merged["seeds"])
        if merged["splits"] is None:
            yield Cell(labels | {_SPLIT_INDEX: ""} if has_splits else labels, args, seeds)
            continue
        for index in map(str, range(_count("splits", merged["splits"]))):
            yield Cell(labels | {_SPLIT_INDEX: index}, [*args, f"--{_SPLIT_INDEX}={index}"], seeds)


def _arguments(
    shared: Settings, flags: Sequence[str], options: list[Settings], folder: Path
) -> list[str]:
    """Return a cell's arguments. The options come last, so that nothing overrides them."""
    args = []
    for settings in (shared, *options):
        names = settings.get("config", [])
        for name in names if isinstance(names, list) else [names]:
            args.append(f"--config={find_config(_checked('config', name, str), folder)}")
    args += [*_flags([shared]), *flags, *_flags(options)]
    for key, remedy in _SET_BY_THE_SWEEP.items():
        if any(arg.partition("=")[0] == f"--{key}" for arg in args):
            raise InputError(f"the sweep sets {key} for each trial; use {remedy}.")
    return args


def _flags(groups: list[Settings]) -> list[str]:
    pairs = (pair for settings in groups for pair in settings.items())
    return [f"--{key}={_text(value)}" for key, value in pairs if key not in _NOT_FLAGS]


def _text(value: Any) -> str:
    """Format a value as it would be written on the command line."""
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _count(name: str, value: Any) -> int:
    require_range(name, _checked(name, value, int), 1, MAX_TRIALS)
    return value


def _checked(name: str, value: Any, kind: type, may_be_empty: bool = False) -> Any:
    if type(value) is not kind or not (value or may_be_empty):
        wanted = {dict: "a mapping", list: "a list", int: "a count above 0", str: "a path"}[kind]
        raise InputError(f"{name} is {value!r:.60}; give {wanted}.")
    return value


def _require_choice(name: str, value: Any, choices: Any) -> None:
    if value not in list(choices):
        raise InputError(f"{name} is {value!r}; choose from {list(choices)}.")
