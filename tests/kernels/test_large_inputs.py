"""Tensors of more than 2³¹ entries, whose offsets need 64 bits."""

import math

import pytest
import torch
from torch.testing import assert_close

from d2gcn_kernels import Features, cosine_kernel, logdet, sample_k_dpp
from tests.kernels.reference import dense_kernel

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def large_device():
    if not torch.cuda.is_available() or torch.cuda.mem_get_info()[0] < 12e9:
        pytest.skip("needs a CUDA device with 12 GB free")
    yield
    torch.cuda.empty_cache()


def test_the_last_of_many_matrices():
    a = torch.zeros(2**21 + 1, 32, 32, device="cuda")
    a[-1] = 2 * torch.eye(32)
    assert math.isclose(logdet(a)[-1], 32 * math.log(2), rel_tol=1e-5)
    assert sample_k_dpp(a, (a[:, 0, 0] > 0) * 5)[-1].sum() == 5


def test_the_last_of_many_rows():
    x = torch.zeros(2**25 + 4, 64, dtype=torch.float16, device="cuda")
    x[-4:] = torch.randn(4, 64)
    members = torch.arange(len(x) - 4, len(x), device="cuda")
    assert_close(cosine_kernel(Features(x), members[None])[0], dense_kernel(x[-4:]).float())
