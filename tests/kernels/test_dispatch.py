import pytest
import torch

from d2gcn_kernels import Features, cosine_kernel, logdet, sample_k_dpp, sample_pools

EYES = torch.eye(3).repeat(2, 1, 1)
ROWS = Features(torch.eye(3))
POOLS = torch.arange(3).repeat(2, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: logdet(EYES[0]), r"shape \[3, 3\]; it must be \[B, n, n\]"),
        (lambda: logdet(EYES[:, :2]), r"shape \[2, 2, 3\]"),
        (lambda: logdet(EYES, torch.tensor([3, 4])), "sizes is 4 for problem 1; it must be 0 to 3"),
        (lambda: logdet(EYES, torch.tensor([1, 1, 1])), "or 2 integers"),
        (lambda: logdet(EYES, backend="cuda"), "choose 'auto', 'triton' or 'cpu'"),
        (lambda: sample_k_dpp(EYES, -1), "k is -1 for problem 0"),
        (lambda: sample_k_dpp(EYES, 1.5), "k must be an integer"),
        (lambda: sample_k_dpp(EYES, 2, torch.tensor([3, 1])), "problem 1; it must be 0 to 1"),
        (lambda: Features(EYES), r"it must be \[N, F\]"),
        (lambda: cosine_kernel(ROWS, POOLS + 1), "Node 3 is past the 3 rows"),
        (lambda: cosine_kernel(ROWS, POOLS.float()), "must be integers"),
        (lambda: cosine_kernel(ROWS, POOLS.to("meta")), "nodes are on meta"),
        (lambda: cosine_kernel(ROWS, POOLS - 1), "Set 0 has padding"),
        (lambda: sample_pools(ROWS, POOLS - 1, 1), "Set 0 has padding"),
        (lambda: sample_pools(ROWS, POOLS, 4), "k is 4 for problem 0"),
        (lambda: sample_pools(ROWS, POOLS, 1, ids=torch.arange(3)), r"ids has shape \[3\]"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_half_precision_matrices_are_refused():
    with pytest.raises(TypeError, match="convert it to float32 or float64"):
        logdet(EYES.half())


def test_a_named_back_end_that_cannot_run_raises(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(RuntimeError, match="The triton back end"):
        logdet(EYES, backend="triton")
    with pytest.raises(RuntimeError, match="The cpu back end got tensors on meta"):
        logdet(EYES.to("meta"), backend="cpu")


def test_triton_limits_the_size(triton_target):
    with pytest.raises(ValueError, match="sizes up to 64, not 65"):
        triton_target.logdet(torch.eye(65)[None])


def test_the_cpu_takes_any_size():
    a = 2 * torch.eye(65)[None]
    torch.testing.assert_close(logdet(a), a.logdet())
