"""Which GPUs can run Triton. Except in the last test, the GPU is a mock."""

import subprocess
import sys
import sysconfig
from importlib import import_module
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from d2gcn_kernels import availability, triton_problem
from d2gcn_kernels.dispatch import implementation
from d2gcn_pl.negatives.device import drawing_device

pytest.importorskip("triton")

GPU = torch.device("cuda", 0)


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """A recent NVIDIA card on a machine with Python's headers. Tests replace what it launches."""
    (tmp_path / "Python.h").touch()
    monkeypatch.setattr(sysconfig, "get_path", lambda *names: str(tmp_path))
    monkeypatch.setattr(torch.version, "hip", None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 0))
    launch = Mock()
    monkeypatch.setattr(availability, "_launch_tiny_kernel", launch)
    for cached in (triton_problem, drawing_device):
        cached.cache_clear()
    yield SimpleNamespace(launch=launch, header=tmp_path / "Python.h")
    for cached in (triton_problem, drawing_device):
        cached.cache_clear()


def test_a_working_gpu_is_tried_once_and_draws_without_notice(gpu, caplog):
    assert triton_problem(GPU) is None
    assert drawing_device(GPU) == GPU
    gpu.launch.assert_called_once_with(GPU)
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda patch: patch.setattr(torch.version, "hip", "6.4"), "need an NVIDIA GPU"),
        (lambda patch: patch.setitem(sys.modules, "triton", None), "Triton is not installed"),
        (lambda patch: patch.setattr(torch.cuda, "get_device_capability", lambda _: (6, 1)), "7.0"),
    ],
    ids=["ROCm", "Windows", "an old card"],
)
def test_a_gpu_that_cannot_work_is_not_tried(gpu, monkeypatch, change, words):
    change(monkeypatch)
    assert words in triton_problem(GPU)
    gpu.launch.assert_not_called()


def test_pythons_headers_are_looked_for_where_the_compiler_looks(gpu, monkeypatch, tmp_path):
    (elsewhere := tmp_path / "include").mkdir()
    gpu.header.rename(elsewhere / "Python.h")
    for variable in ("CPATH", "C_INCLUDE_PATH"):
        monkeypatch.delenv(variable, raising=False)
    assert "Python.h" in triton_problem(GPU)
    triton_problem.cache_clear()
    monkeypatch.setenv("CPATH", str(elsewhere))
    assert triton_problem(GPU) is None


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (RuntimeError("Failed to find C compiler. Please set CC."), "Failed to find C compiler"),
        (subprocess.CalledProcessError(1, ["gcc", "driver.c"]), "gcc failed"),
        (AssertionError("libcuda.so cannot be found\nTry ldconfig"), "libcuda.so cannot be found"),
        (ImportError(), "ImportError"),
    ],
)
def test_after_a_failed_launch_one_line_says_that_the_cpu_draws(gpu, caplog, error, cause):
    gpu.launch.side_effect = error
    assert drawing_device(GPU) == drawing_device(GPU) == torch.device("cpu")
    assert caplog.messages == [
        f"Negatives are drawn on the CPU, because Triton could not launch a kernel ({cause})."
    ]
    with pytest.raises(RuntimeError, match=f"{cause}.*; use the CPU"):
        implementation("d2gcn_kernels.determinant", "auto", GPU, 2)


def test_a_full_gpu_is_not_taken_for_a_broken_one(gpu):
    gpu.launch.side_effect = torch.OutOfMemoryError
    with pytest.raises(torch.OutOfMemoryError):
        triton_problem(GPU)


def test_the_tiny_kernel_runs_with_the_option_that_only_nvidia_takes(triton_target, monkeypatch):
    determinant = import_module("d2gcn_kernels.determinant.gpu")
    monkeypatch.setattr(determinant, "launch", launch := Mock(wraps=determinant.launch))
    availability._launch_tiny_kernel(torch.device(triton_target.device))
    assert "maxnreg" in launch.call_args.kwargs


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_this_machines_gpu_runs_triton():
    assert triton_problem(GPU) is None
