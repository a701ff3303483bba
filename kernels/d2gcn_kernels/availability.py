"""Whether the Triton kernels can run on a device."""

import os
import re
import subprocess
import sysconfig
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import torch


@cache
def triton_problem(device: torch.device) -> str | None:
    """Return the reason why the Triton kernels cannot run on ``device``, or ``None`` if they can.

    The first call for a GPU compiles and launches a tiny kernel, and waits for its result. The
    answer is cached.
    """
    if device.type != "cuda" or torch.version.hip:  # ROCm's devices are also called cuda
        return "the Triton kernels need an NVIDIA GPU"
    if find_spec("triton") is None:
        return "Triton is not installed"
    # A trial launch would also detect the next two problems. But an old GPU can abort the process,
    # and missing headers make the C compiler print its errors.
    if torch.cuda.get_device_capability(device) < (7, 0):
        return "Triton needs a GPU of compute capability 7.0 or more"
    if not _has_python_headers():
        return "Triton needs Python.h, which comes with Python's development package"
    try:
        _launch_tiny_kernel(device)
    except torch.OutOfMemoryError:
        raise
    except subprocess.CalledProcessError as error:
        return f"Triton could not launch a kernel ({error.cmd[0]} failed)"
    except Exception as error:  # Triton's compilers and loaders raise many kinds
        first_sentence = re.split(r"\.\s|\.$|\n", str(error).strip())[0]
        return f"Triton could not launch a kernel ({first_sentence or type(error).__name__})"
    return None


def _has_python_headers() -> bool:
    folders = [sysconfig.get_path("include"), sysconfig.get_path("include", "posix_prefix")]
    for variable in ("CPATH", "C_INCLUDE_PATH"):
        folders += os.environ.get(variable, "").split(os.pathsep)
    return any(Path(folder, "Python.h").is_file() for folder in folders if folder)


def _launch_tiny_kernel(device: torch.device) -> None:
    """Compute one log-determinant, whose kernel uses the same compiler options as a draw does."""
    matrix = torch.eye(2, dtype=torch.float32, device=device)[None]
    sizes = torch.tensor([2], dtype=torch.int32, device=device)
    import_module("d2gcn_kernels.determinant.gpu").logdet(matrix, sizes).item()
