"""The Triton kernels beside torch's own batched linear algebra, on one CUDA device."""

import sys
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from benchmarks.harness import Row, arguments, report, seconds
from d2gcn_kernels import Features, logdet, sample_k_dpp, sample_pools
from tests.kernels.reference import SIGNIFICANCE, dense_kernel, inclusion_p_value

PROBLEMS = 100_000
_EIGH_BATCH = 10_000  # bounds cuSOLVER's workspace


def time_logdet(device: str, count: int, n: int, dtype: torch.dtype) -> Row:
    a = _definite(device, count, n, dtype)
    ours = partial(logdet, a, backend="triton")
    expected = torch.linalg.slogdet(a.double()).logabsdet.to(dtype)
    torch.testing.assert_close(ours(), expected, atol=2000 * torch.finfo(dtype).eps, rtol=0)
    ms = {
        "ours ms": 1e3 * seconds(ours),
        "slogdet ms": 1e3 * seconds(lambda: torch.linalg.slogdet(a)),
        "cholesky_ex ms": 1e3 * seconds(lambda: torch.linalg.cholesky_ex(a)),
    }
    ratio = min(ms["slogdet ms"], ms["cholesky_ex ms"]) / ms["ours ms"]
    return {"matrices": count, "n": n, "dtype": str(dtype), **ms, "ratio": ratio}


def time_k_dpp(device: str, count: int, n: int, k: int) -> Row:
    l = _definite(device, count, n, torch.float32)
    _check(sample_k_dpp(l[:1].expand_as(l), k, backend="triton"), l[0], k)
    ours = seconds(lambda: sample_k_dpp(l, k, backend="triton"))
    eigh = seconds(lambda: [torch.linalg.eigh(part) for part in l.split(_EIGH_BATCH)], repeats=1)
    times = {"ours ms": 1e3 * ours, "eigh ms": 1e3 * eigh, "ratio": eigh / ours}
    return {"draws": count, "n": n, "k": k, **times, "draws/s": count / ours}


def time_pools(device: str, count: int, n: int, k: int, kind: str) -> Row:
    nodes = max(count, n)
    features = Features(_rows(device, nodes, kind))
    pools = torch.randint(nodes, (count, 1), device=device) + torch.arange(n, device=device)
    pools = torch.randperm(nodes, device=device)[pools % nodes].int()
    drawn = sample_pools(features, pools[:1].expand_as(pools), k, backend="triton")
    chosen = (drawn[:, :, None] == pools[0]).any(1)
    _check(chosen, dense_kernel(features.x.to_dense()[pools[0]]), k)
    ours = seconds(lambda: sample_pools(features, pools, k, backend="triton"))
    times = {"ours ms": 1e3 * ours, "draws/s": count / ours}
    return {"features": kind, "draws": count, "n": n, "k": k, **times}


def _definite(device: str, count: int, n: int, dtype: torch.dtype) -> Tensor:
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


def main(argv: Sequence[str] | None = None) -> None:
    options = arguments(__doc__).parse_args(argv)
    if not torch.cuda.is_available():
        sys.exit("There is no CUDA device, so nothing was measured.")
    torch.manual_seed(0)
    tables = {
        "logdet": [
            time_logdet("cuda", PROBLEMS, n, dtype)
            for dtype in (torch.float32, torch.float64)
            for n in (4, 8, 16, 32, 64)
        ],
        "sample_k_dpp": [
            time_k_dpp("cuda", PROBLEMS, n, k) for n, k in ((16, 4), (32, 4), (32, 8), (32, 16))
        ],
        "sample_pools": [
            time_pools("cuda", PROBLEMS, n, k, kind)
            for kind in ("sparse", "dense", "smooth")
            for n, k in ((32, 4), (64, 16))
        ],
    }
    report(tables, options.json)


if __name__ == "__main__":
    main()
