"""Copies to a GPU that neither the host nor the running kernels wait for."""

from functools import cache

import torch
from torch import Tensor

_MOST_PINNED_BYTES = 2**30  # torch keeps pinned memory for reuse, so a larger copy does without


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """``tensor`` on ``device``, ready for whatever is queued there next."""
    if not (tensor.is_cpu and device.type == "cuda") or tensor.nbytes > _MOST_PINNED_BYTES:
        return tensor.to(device)
    copying, working = _copy_stream(device), torch.cuda.current_stream(device)
    with torch.cuda.stream(copying):
        sent = tensor.pin_memory().to(device, non_blocking=True)
    working.wait_stream(copying)
    sent.record_stream(working)  # or the next copy could reuse its memory too soon
    return sent


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
