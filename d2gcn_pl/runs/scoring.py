"""Scoring a checkpoint, and keeping the metrics only where they belong."""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal

from d2gcn_pl.errors import InputError
from d2gcn_pl.runs import cluster
from d2gcn_pl.runs.fit import metrics_of
from d2gcn_pl.runs.folder import ELSEWHERE, FREE_TO_CHANGE, RunFolder
from d2gcn_pl.runs.locks import FolderInUse
from d2gcn_pl.runs.restored import Restored

_SECONDS_FOR_OTHER_SCORES = 5  # validate and test may end together, and each locks for a moment


def score(
    run: Restored, stage: Literal["validate", "test"]
) -> tuple[dict[str, float], Path | None]:
    """The checkpoint's metrics, and the file that they were added to, if any."""
    trainer, own = run.trainer, RunFolder(run.path.absolute().parent.parent)
    named, inputs, refusal = _named_folder(run, own), {}, None
    if named is not None and trainer.is_global_zero:
        inputs = _inputs(run)
        refusal = _refusal(named, inputs)
    cluster.refuse_together(trainer, refusal)
    evaluate = trainer.validate if stage == "validate" else trainer.test
    evaluate(run.module, datamodule=run.data, verbose=False)
    metrics = metrics_of(run.module)
    if not trainer.is_global_zero:
        return metrics, None
    if named is None:
        return metrics, own.metrics if _add_to_run(run, own, metrics) else None
    with named.locked(_SECONDS_FOR_OTHER_SCORES):
        if refusal := _refusal(named, inputs):  # another process may have written meanwhile
            raise InputError(refusal)
        named.write_inputs(inputs)
        named.record(metrics)
    return metrics, named.metrics


def _named_folder(run: Restored, own: RunFolder) -> RunFolder | None:
    """The folder that was named, unless it is the checkpoint's own run, as in that run's config."""
    if not (root := run.config.trainer["default_root_dir"]):
        return None
    named = RunFolder(root)
    return None if own.config.exists() and named.path.resolve() == own.path.resolve() else named


def _inputs(run: Restored) -> dict[str, Any]:
    """Digests of all that the metrics depend on."""
    settings = run.config.plain()
    free = {*FREE_TO_CHANGE, "data.graph"}
    data = {key: value for key, value in settings["data"].items() if f"data.{key}" not in free}
    text = json.dumps([data, settings["seed_everything"], settings["trainer"]["precision"]])
    with run.path.open("rb") as file:
        checkpoint = hashlib.file_digest(file, "sha256").hexdigest()
    return {
        "checkpoint": checkpoint,
        "graph": run.data.graph.fingerprint,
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


def _add_to_run(run: Restored, folder: RunFolder, metrics: dict[str, float]) -> bool:
    """Record the metrics of a run's best epoch on its own data. Return whether these were such."""
    model, graph = run.module, run.data.graph
    is_best = folder.config.exists() and folder.best.exists() and folder.best.samefile(run.path)
    if not (is_best and run.is_as_trained and model.provenance and model.provenance.is_of(graph)):
        return False
    epoch = run.checkpoint["epoch"] if model.best.weights is None else model.best.epoch
    try:
        with folder.locked():
            if not folder.is_finished:
                folder.record({"best_epoch": epoch} | metrics)
            elif (reported := folder.read_metrics())["best_epoch"] == epoch:
                folder.record(
                    reported | metrics | reported
                )  # what fit reported stays, and in order
            else:
                return False  # the run was made longer, and stopped before it could report again
    except FolderInUse:
        return False  # fit is running, and will report for itself
    return True
