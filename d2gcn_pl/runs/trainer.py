"""The Lightning trainer of a run."""

import logging
import warnings
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.plugins.io import CheckpointIO
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from d2gcn_pl import private
from d2gcn_pl.errors import InputError
from d2gcn_pl.loading.module import GraphDataModule
from d2gcn_pl.runs import cluster
from d2gcn_pl.training.progress import RunProgress

_NEEDLESS_WARNINGS = (
    "Sparse CSR tensor support is in beta",
    "Sparse invariant checks are implicitly disabled",
    "`torch.jit.script` is deprecated",
    "`isinstance\\(treespec, LeafSpec\\)` is deprecated",
    "You're resuming from a checkpoint that ended before the epoch ended",  # our loader does resume
    "Total length of `list` across ranks is zero",  # a graph with no validation nodes
    "Using `DistributedSampler` with the dataloaders",
    "The `srun` command is available",
    "Embedding dir exists",
)


def quieten_libraries() -> None:
    """Hide Lightning's tips, and the warnings that do not apply to our runs."""
    for text in _NEEDLESS_WARNINGS:
        warnings.filterwarnings("ignore", f".*{text}")
    for library in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(library).setLevel(logging.WARNING)


def build_trainer(
    given: dict[str, Any],
    data: GraphDataModule,
    callbacks: list[Callback],
    io: CheckpointIO,
    **defaults: Any,
) -> Trainer:
    """A trainer of the ``given`` arguments, with our callbacks and ``defaults`` for the unset."""
    given = given | {key: value for key, value in defaults.items() if given[key] in (None, True)}
    callbacks = [*_as_list(given["callbacks"]), *callbacks]
    has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    if given["enable_progress_bar"] is not False and not has_bar:
        callbacks.append(RunProgress())
    if given["accelerator"] == "auto" and not torch.cuda.is_available():
        given["accelerator"] = "cpu"  # and not Apple's MPS, on which nothing has been timed
    given |= {
        "callbacks": callbacks,
        "plugins": [*_as_list(given["plugins"]), io],
        "enable_checkpointing": True,  # which leaves checkpoints to our callback
    }
    try:
        trainer = Trainer(**given)
    except (MisconfigurationException, ValueError) as error:
        raise InputError(f"The trainer's settings cannot be used: {error}") from error
    if private.spawns_processes(trainer):
        raise InputError("Strategies that spawn or fork are not supported; use ddp.")
    data.check_ranks(trainer.num_devices * trainer.num_nodes)
    cluster.join(trainer)
    return trainer


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
