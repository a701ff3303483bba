"""Checkpoint files: Lightning's, with a versioned part of our own, holding plain data only."""

import io
import zipfile
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO

from d2gcn_pl.atomic import replacing
from d2gcn_pl.errors import InputError

FORMAT_KEY = "d2gcn"
FORMAT_VERSION = 3  # of checkpoints and of run configs


def fill_added_settings(model: Any, version: int) -> None:
    """Where a run's format lacks one of the ``model``'s settings, give it as it was trained."""
    if version == 1 and model.get("consistency") is None:
        model["consistency"] = 0.0


def own_part(checkpoint: Any, name: object = "The checkpoint") -> dict[str, Any]:
    """Our part of a checkpoint, if this release can read it."""
    own = checkpoint.get(FORMAT_KEY) if isinstance(checkpoint, dict) else None
    if not isinstance(own, dict):
        raise InputError(f"{name} was not written by d2gcn_pl; give a checkpoint that fit wrote.")
    if own.get("version") not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{name} has format version {own.get('version')}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade d2gcn_pl."
        )
    return own


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """Load a checkpoint without running anything in it."""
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
    version = own_part(checkpoint, path)["version"]
    fill_added_settings(checkpoint["hyper_parameters"], version)
    return checkpoint


class SafeCheckpointIO(TorchCheckpointIO):
    """A Lightning plugin that writes checkpoints atomically and reads them as plain data."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        content = io.BytesIO()
        torch.save(checkpoint, content)  # to memory, as torch hides why a write to disk failed
        try:
            with replacing(Path(path)) as scratch:
                scratch.write_bytes(content.getbuffer())
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: {error.strerror}. Earlier checkpoints are whole; put that "
                "right and run the same command again."
            ) from error

    def load_checkpoint(
        self, path: str | Path, map_location: Any = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        return read_checkpoint(path)
