"""A run's folder: its config, checkpoints, events and metrics."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import yaml

from d2gcn_pl.atomic import write_text
from d2gcn_pl.cli.parser import differences
from d2gcn_pl.errors import InputError

Settings = dict[str, Any]

FREE_TO_CHANGE = (
    "data.num_workers",
    "data.persistent_workers",
    "data.root",
    "trainer.default_root_dir",
    "trainer.enable_progress_bar",
    "trainer.max_time",
)


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.yaml"
        self.metrics = self.path / "metrics.json"
        self.checkpoints = self.path / "checkpoints"
        self.last = self.checkpoints / "last.ckpt"

    @classmethod
    def named_after(cls, settings: Settings, fingerprint: int) -> "RunFolder":
        """The default folder: the same command on the same data finds it again."""
        digest = hashlib.sha256(
            json.dumps([settings, fingerprint], sort_keys=True).encode()
        ).hexdigest()
        name = re.sub(r"\W+", "_", Path(settings["data"]["graph"]).name.lower())
        return cls(Path("runs", f"{name}-{digest[:8]}"))

    def check_same_run(self, settings: Settings) -> None:
        """Refuse settings that would make the results here a mix of two runs."""
        if not self.metrics.exists() and not any(self.checkpoints.glob("[!.]*.ckpt")):
            return
        elsewhere = "choose another --trainer.default_root_dir"
        try:
            saved = dict(yaml.safe_load(self.config.read_text(encoding="utf-8")))
        except (FileNotFoundError, yaml.YAMLError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.path} holds results but no readable config.yaml; {elsewhere}."
            ) from error
        free = set(FREE_TO_CHANGE)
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
                f"to resume it (add --config {self.config}), or {elsewhere}."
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

    def write_config(self, settings: Settings) -> None:
        settings = {key: value for key, value in settings.items() if key != "ckpt_path"}
        write_text(self.config, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))
        for leftover in self.checkpoints.glob(".partial-*"):  # of a process killed while writing
            leftover.unlink()

    def record(self, figures: dict[str, float]) -> dict[str, float]:
        """Add ``figures`` to metrics.json, and return all that it holds."""
        try:
            figures = json.loads(self.metrics.read_text(encoding="utf-8")) | figures
        except FileNotFoundError:
            pass
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.metrics} is not a file of metrics; move it away.") from error
        write_text(self.metrics, json.dumps(figures, indent=2, ensure_ascii=False) + "\n")
        return figures


def _longer(old: int | None, new: int | None) -> bool:
    return new == -1 or (old is not None and new is not None and 0 <= old < new)
