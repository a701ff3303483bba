"""Reading checkpoints, which hold tensors and plain data only."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from d2gcn_pl.data.names import unambiguous
from d2gcn_pl.errors import InputError
from d2gcn_pl.migrations import upgrade_checkpoint
from d2gcn_pl.settings import ModelSettings


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """Load a checkpoint in today's format, without running anything in it."""
    if not Path(path).is_file():
        raise InputError(f"There is no checkpoint at {path}; give RUN/checkpoints/best.ckpt.")
    try:
        with zipfile.ZipFile(path) as archive:  # torch does not verify its own checksums
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception as error:
        raise InputError(
            f"The checkpoint {path} is damaged, or holds more than tensors and plain data; use the "
            "run's other checkpoint, or train again."
        ) from error
    upgrade_checkpoint(checkpoint, path)
    return checkpoint


def stored_settings(checkpoint: dict[str, Any], network: Any = None) -> ModelSettings:
    """A checkpoint's settings, with the ``network`` that the user names again, if any."""
    stored = checkpoint["hyper_parameters"]
    known = {name: stored[name] for name in stored.keys() & vars(ModelSettings()).keys()}
    return ModelSettings(**known if network is None else known | {"network": network})


def own_graph(data: Mapping[str, Any], remedy: str) -> str:
    """The graph of a checkpoint's ``data`` settings: a data set's name, or an absolute path."""
    graph = data["graph"]
    if graph is None or (Path(graph).is_absolute() and not Path(graph).exists()):
        reason = f"{graph} is gone" if graph else "it was a Python object"
        raise InputError(f"The checkpoint's graph cannot be read, as {reason}; give {remedy}.")
    return unambiguous(graph)


def load_weights(module: nn.Module, checkpoint: dict[str, Any]) -> None:
    try:
        module.load_state_dict(checkpoint["state_dict"])
    except RuntimeError as error:
        raise InputError(
            f"The checkpoint's weights do not fit the network ({error}); give the network that "
            "was trained."
        ) from error
