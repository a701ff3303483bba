"""Where metrics are computed in double precision."""

import torch


def float64_device(device: torch.device) -> torch.device:
    """``device`` if it is a CUDA device, else the CPU. Others, like Apple's MPS, lack float64."""
    return device if device.type == "cuda" else torch.device("cpu")
