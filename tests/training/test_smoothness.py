import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics.pairwise import cosine_distances

from d2gcn_pl import mad
from d2gcn_pl.inference import smoothness


def mad_by_all_pairs(x):
    distances = cosine_distances(x.double().numpy())
    means = [row[row > 1e-12].mean() for row in distances if (row > 1e-12).any()]
    return np.mean(means) if means else 0


@given(
    rows=st.integers(1, 40),
    distinct=st.integers(1, 40),
    zeros=st.integers(0, 3),
    seed=st.integers(0, 999),
)
def test_mad_equals_the_formula_on_all_pairs_with_coinciding_and_zero_rows(
    rows, distinct, zeros, seed
):
    torch.manual_seed(seed)
    x = torch.randn(distinct, 5)[torch.randint(distinct, (rows,))] * 2.0 ** torch.randint(
        9, (rows, 1)
    )
    x[:zeros] = 0
    assert mad(x) == pytest.approx(mad_by_all_pairs(x), abs=1e-9)


def test_chunks_change_nothing(monkeypatch):
    x = torch.randn(50, 6).relu().repeat(2, 1)
    monkeypatch.setattr(smoothness, "CHUNK_ROWS", 7)
    assert mad(x) == pytest.approx(mad_by_all_pairs(x))
    assert smoothness.effective_rank(x) == pytest.approx(
        np.exp(stats.entropy(torch.linalg.svdvals(x.double())))
    )


def test_collapsed_rows():
    line = torch.rand(30, 1).add(0.1) * torch.tensor([1.0, 2, 3])
    assert mad(line) == 0
    assert smoothness.effective_rank(line) == pytest.approx(1, abs=1e-4)
    assert smoothness.effective_rank(torch.zeros(4, 3)) == 0
