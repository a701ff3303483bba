"""Trials: runs of ``fit``, each in a folder that is named after all of its settings."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import yaml

from d2gcn_pl.atomic import write_text
from d2gcn_pl.cli.parser import Command
from d2gcn_pl.cli.run_folder import FREE_TO_CHANGE, RunFolder, Settings
from d2gcn_pl.cli.sweep.grid import Cell, Sweep
from d2gcn_pl.errors import InputError

_NO_PART_OF_THE_NAME = {*FREE_TO_CHANGE, "seed_everything"} - {"ckpt_path", "trainer.max_time"}


@dataclass(frozen=True)
class Trial:
    """One seed of one setting. Sweeps whose settings coincide have equal trials."""

    config: Path
    seed: int

    @property
    def folder(self) -> Path:
        return self.config.with_name(f"seed-{self.seed}")

    @property
    def args(self) -> list[str]:
        """The arguments of ``fit``."""
        return [
            f"--config={self.config}",
            f"--seed_everything={self.seed}",
            f"--trainer.default_root_dir={self.folder}",
            "--trainer.enable_progress_bar=false",
        ]

    @property
    def error_file(self) -> Path:
        return self.folder / "error.txt"

    @property
    def status(self) -> Literal["finished", "failed", "waiting"]:
        if RunFolder(self.folder).metrics.exists():
            return "finished"
        return "failed" if self.error_file.exists() else "waiting"

    def figures(self) -> dict[str, float]:
        """A finished trial's metrics."""
        path = RunFolder(self.folder).metrics
        try:
            return dict(json.loads(path.read_text(encoding="utf-8")))
        except (TypeError, ValueError) as error:
            raise InputError(f"{path} is not a file of metrics; delete its folder.") from error


Plan = list[tuple[Cell, Trial]]


def plan(sweep: Sweep, output: Path) -> Plan:
    """Parse every cell as ``fit`` would, so that a mistake shows before anything is trained.

    Each cell's full config is written under ``output/trials``.
    """
    command, trials = None, []
    for cell in sweep.cells:
        try:
            command = command or Command("fit", cell.flags)  # building a parser is slow
            settings = command.settings(command.parser.parse_args(cell.flags))
            _require_one_process(settings)
        except InputError as error:
            raise InputError(f"In the sweep {sweep.name}, at {cell.labels}: {error}") from error
        config = output / "trials" / _digest(settings) / "config.yaml"
        write_text(config, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))
        trials += [(cell, Trial(config, sweep.first_seed + at)) for at in range(cell.seeds)]
    return trials


def _require_one_process(settings: Settings) -> None:
    devices, nodes = settings["trainer"]["devices"], settings["trainer"]["num_nodes"]
    if (len(devices) if isinstance(devices, list) else devices) != 1 or nodes != 1:
        raise InputError("a trial runs on one device; set trainer.devices and num_nodes to 1.")


def _digest(settings: Settings) -> str:
    dotted: Settings = {}
    for group, values in settings.items():
        is_group = isinstance(values, dict)
        dotted |= {f"{group}.{k}": v for k, v in values.items()} if is_group else {group: values}
    kept = {key: value for key, value in dotted.items() if key not in _NO_PART_OF_THE_NAME}
    return hashlib.sha256(json.dumps(kept, sort_keys=True).encode()).hexdigest()[:12]
