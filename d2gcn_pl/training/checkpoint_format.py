"""How Lightning writes and reads our checkpoints."""

import io
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO

from d2gcn_pl.atomic import replacing
from d2gcn_pl.errors import InputError
from d2gcn_pl.inference.checkpoint import read_checkpoint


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
