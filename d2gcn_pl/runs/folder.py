"""A run's folder: its config, checkpoints, events and metrics."""

import hashlib
import json
import re
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import yaml

from d2gcn_pl.atomic import write_text
from d2gcn_pl.data.splits import TRAIN, VAL
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph
from d2gcn_pl.inference.checkpoint import read_checkpoint
from d2gcn_pl.inference.provenance import Provenance
from d2gcn_pl.migrations import FORMAT_KEY, former_defaults
from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.runs.locks import locked

Settings = dict[str, Any]

FREE_TO_CHANGE = (
    "data.num_workers",
    "data.persistent_workers",
    "data.root",
    "trainer.default_root_dir",
    "trainer.enable_progress_bar",
    "trainer.max_time",
)
ELSEWHERE = "choose another --trainer.default_root_dir"


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.yaml"
        self.resolved = self.path / "resolved.yaml"  # the model's settings, with automatic values
        self.metrics = self.path / "metrics.json"
        self.inputs = self.path / "inputs.json"  # digests of what the results were computed from
        self.checkpoints = self.path / "checkpoints"
        self.best = self.checkpoints / "best.ckpt"
        self.last = self.checkpoints / "last.ckpt"

    @classmethod
    def named_after(cls, settings: Settings, fingerprint: int, code: str) -> "RunFolder":
        """The default folder: the same command on the same data and ``code`` finds it again."""
        digest = hashlib.sha256(
            json.dumps([settings, fingerprint, code], sort_keys=True).encode()
        ).hexdigest()
        name = re.sub(r"\W+", "_", Path(settings["data"]["graph"] or "graph").name.lower())
        return cls(Path("runs", f"{name}-{digest[:8]}"))

    def locked(self, wait: float = 0) -> AbstractContextManager[None]:
        """Keep other processes from writing here."""
        return locked(self.path / ".lock", wait)

    @property
    def has_checkpoints(self) -> bool:
        return any(self.checkpoints.glob("[!.]*.ckpt"))

    @property
    def is_finished(self) -> bool:
        """Whether ``fit`` got to its end. ``test`` writes metrics too, but never ``epochs``."""
        return "epochs" in self.read_metrics()

    @property
    def is_used(self) -> bool:
        return self.metrics.exists() or self.has_checkpoints

    def check_same_run(self, settings: Settings, graph: Graph) -> None:
        """Refuse settings or data that would make the results here a mix of two runs."""
        if self.is_used:
            self._check_settings(settings)
            self._check_graph(graph)

    def _check_settings(self, settings: Settings) -> None:
        try:
            saved = yaml.safe_load(self.config.read_text(encoding="utf-8"))
            saved = RunConfig.completed(saved, settings["data"]["negatives"])
        except (FileNotFoundError, yaml.YAMLError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.path} holds results but no readable config.yaml; {ELSEWHERE}."
            ) from error
        free = {*FREE_TO_CHANGE, "ckpt_path", "format_version"}
        former = former_defaults(saved["model"])
        free |= {f"model.{name}" for name in former if settings["model"][name] is None}
        split, was = settings["data"]["split"], saved["data"]["split"]
        for name, usual in (("train", TRAIN), ("val", VAL)):  # another split is another graph
            if split[name] is None and was[name] == usual:
                free.add(f"data.split.{name}")
        if self.last.exists():
            free.add("data.graph")  # it may move, as the checkpoint knows its contents
        changes = [
            f"{key} was {json.dumps(old)} and is now {json.dumps(new)}"
            for key, (old, new) in differences(saved, settings).items()
            if key not in free and not (key == "trainer.max_epochs" and _longer(old, new))
        ]
        if changes:
            raise InputError(
                f"{self.path} holds a run with other settings: {', '.join(changes)}; restore them "
                f"to resume it (add --config {self.config}), or {ELSEWHERE}."
            )

    def _check_graph(self, graph: Graph) -> None:
        inputs = self.read_inputs()
        # The model checks the graph as it resumes, but may pass over new columns and classes.
        if self.last.exists() and "init_from" not in inputs:
            return
        if (recorded := inputs.get("graph")) is not None:
            same = recorded == graph.fingerprint
        elif self.best.exists():
            same = Provenance.from_state(
                read_checkpoint(self.best)[FORMAT_KEY]["provenance"]
            ).is_of(graph)
        else:
            raise InputError(
                f"{self.path} holds results but no record of their graph, which may have changed; "
                f"{ELSEWHERE}."
            )
        if not same:
            raise InputError(
                f"The graph has changed since the run in {self.path} was trained; restore the "
                f"graph, or {ELSEWHERE}, and add --init_from to start from that run's weights."
            )

    def check_same_start(self, digest: str | None) -> None:
        """Refuse to resume if the checkpoint that ``init_from`` names has been replaced."""
        recorded = self.read_inputs().get("init_from")
        if self.is_used and digest not in (None, recorded):
            raise InputError(
                f"The run in {self.path} started from another checkpoint than the one that "
                f"--init_from now names; restore that one, or {ELSEWHERE}."
            )

    def starting_point(self, named: str | None) -> Path | None:
        """The checkpoint to train on from: this run's last, or else the one that was ``named``."""
        path = None if named is None else Path(named).expanduser()
        if not self.last.exists() or (path and not path.exists()):
            return path
        if (
            path
            and path.parent.resolve() == self.checkpoints.resolve()
            and path.name != "last.ckpt"
        ):
            raise InputError(
                f"{self.path} already holds a run that went on from {path.name}; give last.ckpt, "
                "or choose another --trainer.default_root_dir."
            )
        return self.last

    def describe_run(self, settings: Settings, resolved: Settings | None, inputs: Settings) -> None:
        """Write the run's settings, the model's ``resolved`` ones, and its inputs' digests."""
        write_text(self.resolved, yaml.safe_dump({"model": resolved}, sort_keys=False))
        self.write_inputs(inputs)
        settings = {key: value for key, value in settings.items() if key != "ckpt_path"}
        write_text(self.config, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))

    def read_max_epochs(self) -> int | None:
        """None if the config has no limit, or cannot be read."""
        try:
            return yaml.safe_load(self.config.read_bytes())["trainer"]["max_epochs"]
        except (OSError, yaml.YAMLError, LookupError, TypeError):
            return None

    def read_inputs(self) -> dict[str, Any]:
        return _read_json(self.inputs)

    def write_inputs(self, digests: dict[str, Any]) -> None:
        _write_json(self.inputs, digests)

    def read_metrics(self) -> dict[str, float]:
        return _read_json(self.metrics)

    def record(self, metrics: dict[str, float]) -> dict[str, float]:
        """Add ``metrics`` to metrics.json, drop another epoch's, and return all that it holds."""
        earlier = self.read_metrics()
        if earlier.get("best_epoch") == metrics.get("best_epoch"):
            metrics = earlier | metrics
        _write_json(self.metrics, metrics)
        return metrics


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return {} | json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        return {}
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a run's file; move it away.") from error


def _write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def _longer(old: int | None, new: int | None) -> bool:
    """An earlier release stored a null, which set no limit of the run's own."""
    return new == -1 or old is None or (new is not None and 0 <= old < new)


def differences(old: Any, new: Any, key: str = "") -> dict[str, tuple[Any, Any]]:
    """The dotted keys whose values differ, with both values. A missing key counts as null."""
    if isinstance(old, dict) and isinstance(new, dict):
        changes = (differences(old.get(k), new.get(k), f"{key}.{k}".lstrip(".")) for k in old | new)
        return {key: pair for change in changes for key, pair in change.items()}
    return {} if old == new else {key: (old, new)}
