"""The first steps of every operation: checking its arguments and choosing a back end."""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Literal

import torch
from torch import Tensor

from d2gcn_kernels.availability import triton_problem

Backend = Literal["auto", "triton", "cpu"]
MAX_TRITON_SIZE = 64


def implementation(operation: str, backend: Backend, device: torch.device, n: int) -> ModuleType:
    """Import the ``cpu`` or ``gpu`` module of the package ``operation``, for problems of size n."""
    if backend == "auto":
        backend = "triton" if device.type == "cuda" else "cpu"
    if backend == "cpu":
        if device.type != "cpu":
            raise RuntimeError(f"The cpu back end got tensors on {device}; move them to the CPU.")
        return import_module(f"{operation}.cpu")
    if backend != "triton":
        raise ValueError(f"backend is {backend!r}; choose 'auto', 'triton' or 'cpu'.")
    if device.type == "cuda" and (problem := triton_problem(device)):
        raise RuntimeError(f"The triton back end cannot run, as {problem}; use the CPU.")
    if find_spec("triton") is None:
        raise RuntimeError("The triton back end needs the triton package; install it.")
    if device.type != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
        raise RuntimeError(
            f"The triton back end got tensors on {device}; move them to a CUDA device, "
            "or set TRITON_INTERPRET=1."
        )
    if n > MAX_TRITON_SIZE:
        raise ValueError(
            f"The triton back end takes sizes up to {MAX_TRITON_SIZE}, not {n}; "
            "use smaller problems, or the CPU."
        )
    return import_module(f"{operation}.gpu")


def check_matrices(name: str, a: Tensor) -> None:
    """Raise unless ``a`` has shape ``[B, n, n]`` and is float32 or float64."""
    if a.dim() != 3 or a.shape[1] != a.shape[2]:
        raise ValueError(f"{name} has shape {list(a.shape)}; it must be [B, n, n].")
    if a.dtype not in (torch.float32, torch.float64):
        raise TypeError(f"{name} is {a.dtype}; convert it to float32 or float64.")


def per_problem(name: str, value: int | Tensor, most: int | Tensor, batch: Tensor) -> Tensor:
    """Return ``value`` as int32 ``[B]`` on the device of ``batch``, if it is 0 to ``most``."""
    counts = torch.as_tensor(value, device=batch.device)
    if counts.is_floating_point() or counts.shape not in ((), batch.shape[:1]):
        raise ValueError(f"{name} must be an integer, or {len(batch)} integers, one per problem.")
    counts = counts.expand(len(batch))
    if (wrong := (counts < 0) | (counts > most)).any():
        at = int(wrong.byte().argmax())
        limit = most if isinstance(most, int) else int(most[at])
        raise ValueError(f"{name} is {int(counts[at])} for problem {at}; it must be 0 to {limit}.")
    return counts.int().contiguous()


def problem_sizes(sizes: Tensor | None, batch: Tensor) -> Tensor:
    """Check and return the size of each problem in ``batch``, which is ``[B, n, ...]``."""
    n = batch.shape[1]
    if sizes is None:
        return torch.full((len(batch),), n, dtype=torch.int32, device=batch.device)
    return per_problem("sizes", sizes, n, batch)
