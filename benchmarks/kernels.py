"""The kernels beside torch's own batched linear algebra: Numba on the CPU, Triton on CUDA."""

from functools import partial

import torch
from torch import Tensor

from benchmarks.harness import Row, Setup, seconds, versus
from d2gcn_kernels import Features, logdet, sample_k_dpp, sample_pools
from d2gcn_kernels.dispatch import Backend
from tests.kernels.reference import SIGNIFICANCE, dense_kernel, inclusion_p_value

CPU_PROBLEMS, GPU_PROBLEMS, QUICK_PROBLEMS = 10_000, 100_000, 200
SUBSETS = ((16, 4), (32, 4), (32, 8), (32, 16))
_EIGH_BATCH = 10_000  # bounds cuSOLVER's workspace


def cpu_logdet(setup: Setup) -> list[Row]:
    count = setup.size(CPU_PROBLEMS, QUICK_PROBLEMS)
    return [time_logdet("cpu", "cpu", count, n, torch.float32) for n in (4, 8, 16, 32, 64)]


def cpu_k_dpp(setup: Setup) -> list[Row]:
    count = setup.size(CPU_PROBLEMS, QUICK_PROBLEMS)
    return [time_k_dpp("cpu", "cpu", count, n, k) for n, k in SUBSETS]


def gpu_logdet(setup: Setup) -> list[Row]:
    count = _gpu_problems(setup)
    return [
        time_logdet("cuda", "triton", count, n, dtype)
        for dtype in (torch.float32, torch.float64)
        for n in (4, 8, 16, 32, 64)
    ]


def gpu_k_dpp(setup: Setup) -> list[Row]:
    return [time_k_dpp("cuda", "triton", _gpu_problems(setup), n, k) for n, k in SUBSETS]


def gpu_pools(setup: Setup) -> list[Row]:
    return [
        time_pools("cuda", "triton", _gpu_problems(setup), n, k, kind)
        for kind in ("sparse", "dense", "smooth")
        for n, k in ((32, 4), (64, 16))
    ]


def _gpu_problems(setup: Setup) -> int:
    return setup.on_gpu().size(GPU_PROBLEMS, QUICK_PROBLEMS)


def time_logdet(device: str, backend: Backend, count: int, n: int, dtype: torch.dtype) -> Row:
    a = definite(device, count, n, dtype)
    ours = partial(logdet, a, backend=backend)
    expected = torch.linalg.slogdet(a.double()).logabsdet.to(dtype)
    torch.testing.assert_close(ours(), expected, atol=2000 * torch.finfo(dtype).eps, rtol=0)
    times = versus(
        seconds(ours),
        slogdet=seconds(partial(torch.linalg.slogdet, a)),
        cholesky_ex=seconds(partial(torch.linalg.cholesky_ex, a)),
    )
    return {"matrices": count, "n": n, "dtype": str(dtype).removeprefix("torch."), **times}


def time_k_dpp(device: str, backend: Backend, count: int, n: int, k: int) -> Row:
    l = definite(device, count, n, torch.float32)
    _check(sample_k_dpp(l[:1].expand_as(l), k, backend=backend), l[0], k)
    ours = seconds(partial(sample_k_dpp, l, k, backend=backend))
    eigh = seconds(lambda: [torch.linalg.eigh(part) for part in l.split(_EIGH_BATCH)], repeats=1)
    rate = {"million draws a second": count / ours / 1e6}
    return {"draws": count, "n": n, "k": k, **versus(ours, eigh=eigh), **rate}


def time_pools(device: str, backend: Backend, count: int, n: int, k: int, kind: str) -> Row:
    torch.manual_seed(0)
    nodes = max(count, n)
    features = Features(_rows(device, nodes, kind))
    pools = torch.randint(nodes, (count, 1), device=device) + torch.arange(n, device=device)
    pools = torch.randperm(nodes, device=device)[pools % nodes].int()
    drawn = sample_pools(features, pools[:1].expand_as(pools), k, backend=backend)
    chosen = (drawn[:, :, None] == pools[0]).any(1)
    _check(chosen, dense_kernel(features.x.to_dense()[pools[0]]), k)
    ours = seconds(partial(sample_pools, features, pools, k, backend=backend))
    times = {"ours (ms)": 1e3 * ours, "million draws a second": count / ours / 1e6}
    return {"features": kind, "draws": count, "n": n, "k": k, **times}


def definite(device: str, count: int, n: int, dtype: torch.dtype) -> Tensor:
    """``[count, n, n]`` positive definite matrices."""
    torch.manual_seed(0)
    x = torch.randn(count, n, 2 * n, dtype=dtype, device=device)
    return x @ x.mT / (2 * n) + 0.1 * torch.eye(n, dtype=dtype, device=device)


def _rows(device: str, nodes: int, kind: str) -> Tensor:
    if kind == "sparse":  # like a citation graph's words
        return (torch.rand(nodes, 1500, device=device) < 0.015).float().to_sparse_csr()
    noise = torch.randn(nodes, 128, device=device)
    return 1 + 0.3 * noise if kind == "smooth" else noise


def _check(chosen: Tensor, kernel: Tensor, k: int) -> None:
    if not inclusion_p_value(chosen.cpu(), kernel.cpu(), k) > SIGNIFICANCE:
        raise AssertionError("The draws do not follow the k-DPP.")
