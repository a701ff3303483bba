"""The back ends. A test that takes ``target`` runs on each of them."""

from dataclasses import dataclass
from importlib.util import find_spec

import pytest
import torch
from torch.utils._pytree import tree_map_only

import d2gcn_kernels

CUDA = torch.cuda.is_available()


@dataclass(frozen=True)
class Target:
    """The public operations on one back end, with CPU tensors in and out."""

    backend: str
    device: str
    draws: int  # for a statistical test

    def logdet(self, *args, **options):
        return self._call(d2gcn_kernels.logdet, *args, **options)

    def sample_k_dpp(self, *args, **options):
        return self._call(d2gcn_kernels.sample_k_dpp, *args, **options)

    def cosine_kernel(self, x, *args, **options):
        return self._call(d2gcn_kernels.cosine_kernel, self._features(x), *args, **options)

    def sample_pools(self, x, *args, **options):
        return self._call(d2gcn_kernels.sample_pools, self._features(x), *args, **options)

    def sample_strangers(self, x, *args, **options):
        results = d2gcn_kernels.sample_strangers(
            self._features(x), *args, **options, backend=self.backend
        )
        assert {result.device.type for result in results} == {self.device}
        return [result.cpu() for result in results]

    def _features(self, x):
        return d2gcn_kernels.Features(x.to(self.device))

    def _call(self, operation, *args, **options):
        args, options = tree_map_only(torch.Tensor, lambda t: t.to(self.device), (args, options))
        result = operation(*args, **options, backend=self.backend)
        assert result.device.type == self.device
        return result.cpu()


NUMBA = pytest.param(Target("cpu", "cpu", 50_000), id="cpu")
INTERPRETER = pytest.param(
    Target("triton", "cpu", 4096),
    id="interpreter",
    marks=pytest.mark.skipif(find_spec("triton") is None, reason="needs triton"),
)
GPU = pytest.param(Target("triton", "cuda", 200_000), id="cuda", marks=pytest.mark.gpu)
TRITON = GPU if CUDA else INTERPRETER


@pytest.fixture(params=[NUMBA, TRITON])
def target(request):
    return request.param


@pytest.fixture(params=[TRITON])
def triton_target(request):
    return request.param


@pytest.fixture(params=[NUMBA, GPU] if CUDA else [NUMBA])
def compiled_target(request):
    """For cases that would take the interpreter minutes."""
    return request.param


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
