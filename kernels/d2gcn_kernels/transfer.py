"""Asynchronous copies to a GPU, which block neither the host nor the running kernels."""

from functools import cache

import torch
from torch import Tensor

# torch never frees pinned memory but keeps it for reuse, so larger tensors are not pinned.
_MAX_PINNED_BYTES = 2**30


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy ``tensor`` to ``device``. Work that is queued there afterwards waits for the copy."""
    if not (tensor.is_cpu and device.type == "cuda") or tensor.nbytes > _MAX_PINNED_BYTES:
        return tensor.to(device)
    copying, working = _copy_stream(device), torch.cuda.current_stream(device)
    with torch.cuda.stream(copying):
        sent = tensor.pin_memory().to(device, non_blocking=True)
    working.wait_stream(copying)
    sent.record_stream(working)  # Otherwise the next copy could reuse its memory too soon.
    return sent


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
