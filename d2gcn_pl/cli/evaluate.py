"""``validate`` and ``test``."""

import hashlib
import json
from typing import Any

from d2gcn_pl.cli.summary import figures_of, summary
from d2gcn_pl.errors import InputError
from d2gcn_pl.runs import cluster
from d2gcn_pl.runs.folder import ELSEWHERE, FREE_TO_CHANGE, RunFolder
from d2gcn_pl.runs.locks import FolderInUse
from d2gcn_pl.runs.restored import Restored

_SECONDS_FOR_OTHER_SCORES = 5  # validate and test may end together, and each locks for a moment


def main(name: str, args: list[str]) -> None:
    command = Restored(name, args)
    trainer = command.restore()
    own = RunFolder(command.path.absolute().parent.parent)
    named = _named_folder(command, own)
    inputs, refusal = {}, None
    if named is not None and trainer.is_global_zero:
        inputs = _inputs(command)
        refusal = _refusal(named, inputs)
    cluster.refuse_together(trainer, refusal)
    evaluate = trainer.validate if name == "validate" else trainer.test
    evaluate(command.model, datamodule=command.datamodule, verbose=False)
    if not trainer.is_global_zero:
        return
    figures = figures_of(command.model)
    print(*command.datamodule.graph.notes, *summary(figures), sep="\n")
    if named is not None:
        with named.locked(_SECONDS_FOR_OTHER_SCORES):
            if refusal := _refusal(named, inputs):  # another process may have written meanwhile
                raise InputError(refusal)
            named.write_inputs(inputs)
            named.record(figures)
        print(f"Wrote {named.metrics}")
    elif _add_to_run(command, own, figures):
        print(f"Wrote {own.metrics}")
    else:
        print("To keep these metrics, give a new folder as --trainer.default_root_dir.")


def _named_folder(command: Restored, own: RunFolder) -> RunFolder | None:
    """The folder that was named, unless it is the checkpoint's own run, as in that run's config."""
    if not (root := command.config.trainer.default_root_dir):
        return None
    named = RunFolder(root)
    return None if own.config.exists() and named.path.resolve() == own.path.resolve() else named


def _inputs(command: Restored) -> dict[str, Any]:
    """Digests of all that the metrics depend on."""
    settings = command.settings()
    free = {*FREE_TO_CHANGE, "data.graph"}
    data = {key: value for key, value in settings["data"].items() if f"data.{key}" not in free}
    text = json.dumps([data, settings["seed_everything"], settings["trainer"]["precision"]])
    with command.path.open("rb") as file:
        checkpoint = hashlib.file_digest(file, "sha256").hexdigest()
    return {
        "checkpoint": checkpoint,
        "graph": command.datamodule.graph.fingerprint,
        "settings": hashlib.sha256(text.encode()).hexdigest(),
    }


def _refusal(folder: RunFolder, inputs: dict[str, Any]) -> str | None:
    """Why metrics that were computed from ``inputs`` do not belong in ``folder``, if so."""
    if folder.config.exists() or folder.has_checkpoints:
        return f"{folder.path} holds another run, whose metrics these are not; {ELSEWHERE}."
    if folder.metrics.exists() and folder.read_inputs() != inputs:
        return (
            f"{folder.metrics} holds the metrics of another checkpoint, graph or settings; delete "
            f"it, or {ELSEWHERE}."
        )
    return None


def _add_to_run(command: Restored, run: RunFolder, figures: dict[str, float]) -> bool:
    """Record the metrics of a run's best epoch on its own data. Return whether these were such."""
    model, graph = command.model, command.datamodule.graph
    is_best = run.config.exists() and run.best.exists() and run.best.samefile(command.path)
    if not (is_best and command.same_data and model.provenance and model.provenance.is_of(graph)):
        return False
    epoch = command.checkpoint["epoch"] if model.best.weights is None else model.best.epoch
    try:
        with run.locked():
            if not run.is_finished:
                run.record({"best_epoch": epoch} | figures)
            elif (reported := run.read_metrics())["best_epoch"] == epoch:
                run.record(reported | figures | reported)  # what fit reported stays, and in order
            else:
                return False  # the run was made longer, and stopped before it could report again
    except FolderInUse:
        return False  # fit is running, and will report for itself
    return True
