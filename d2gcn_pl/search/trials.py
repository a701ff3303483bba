"""Trials: runs of ``fit``, each in a folder that is named after its settings and its graph."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import yaml

from d2gcn_pl.atomic import write_text
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.errors import InputError
from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.runs.folder import FREE_TO_CHANGE, RunFolder, Settings
from d2gcn_pl.search.grid import Cell, Sweep

_NO_PART_OF_THE_NAME = {*FREE_TO_CHANGE, "seed_everything"} - {"ckpt_path", "trainer.max_time"}


@dataclass(frozen=True)
class Trial:
    """One seed of one setting on one graph. Sweeps that agree on those have equal trials."""

    config: Path
    seed: int
    fingerprint: int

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
        run = RunFolder(self.folder)
        if run.is_finished and run.read_inputs().get("graph") == self.fingerprint:
            return "finished"
        return "failed" if self.error_file.exists() else "waiting"

    def metrics(self) -> dict[str, float]:
        """A finished trial's metrics."""
        return RunFolder(self.folder).read_metrics()


Plan = list[tuple[Cell, Trial]]


def plan(sweep: Sweep, output: Path, fingerprints: dict[str, int]) -> Plan:
    """Parse every cell and read its graph, so that a mistake shows before anything is trained.

    Each cell's full config is written under ``output/trials``. ``fingerprints`` collects those of
    the graphs read so far, so that sweeps that share it load each distinct graph once.
    """
    trials = []
    for cell in sweep.cells:
        try:
            parsed = RunConfig.from_args(cell.flags)
            parsed.make_modules()  # which checks their settings
            settings = parsed.plain()
            _require_one_process(settings)
            fingerprint = _fingerprint(parsed, fingerprints)
        except InputError as error:
            raise InputError(f"In the sweep {sweep.name}, at {cell.labels}: {error}") from error
        name = _digest(settings, fingerprint, parsed.model.network_digest())
        config = output / "trials" / name / "config.yaml"
        write_text(config, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))
        seeds = range(sweep.first_seed, sweep.first_seed + cell.seeds)
        trials += [(cell, Trial(config, seed, fingerprint)) for seed in seeds]
    return trials


def _fingerprint(config: RunConfig, known: dict[str, int]) -> int:
    source = Source.from_settings(config.data)
    if (key := json.dumps(source.settings(), sort_keys=True)) not in known:
        known[key] = load_graph(source, None, config.model.needs_edges).fingerprint
    return known[key]


def _require_one_process(settings: Settings) -> None:
    devices, nodes = settings["trainer"]["devices"], settings["trainer"]["num_nodes"]
    if (len(devices) if isinstance(devices, list) else devices) != 1 or nodes != 1:
        raise InputError("a trial runs on one device; set trainer.devices and num_nodes to 1.")


def _digest(settings: Settings, fingerprint: int, code: str) -> str:
    dotted: Settings = {}
    for group, values in settings.items():
        is_group = isinstance(values, dict)
        dotted |= {f"{group}.{k}": v for k, v in values.items()} if is_group else {group: values}
    kept = {key: value for key, value in dotted.items() if key not in _NO_PART_OF_THE_NAME}
    text = json.dumps([kept, fingerprint, code], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]
