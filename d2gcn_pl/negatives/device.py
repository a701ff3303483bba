"""Chooses the device on which negatives are drawn."""

import logging
from functools import cache

import torch

from d2gcn_kernels import triton_problem

log = logging.getLogger(__name__)


@cache
def drawing_device(device: torch.device) -> torch.device:
    """Return ``device`` if the kernels run there. Otherwise return the CPU, and log why once."""
    if device.type == "cpu" or (problem := triton_problem(device)) is None:
        return device
    log.warning("Negatives are drawn on the CPU, because %s.", problem)
    return torch.device("cpu")
