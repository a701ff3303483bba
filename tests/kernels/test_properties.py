import math

import numpy as np
import pytest
import torch

pytest.importorskip("hypothesis")

from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from d2gcn_kernels import derive_seed
from d2gcn_kernels.selection import log_det_bound
from tests.kernels.reference import dense_kernel

ROWS = arrays(
    np.float32,
    array_shapes(min_dims=2, max_dims=2, max_side=16),
    elements=st.floats(-4, 4, width=32),
    fill=st.nothing(),
)


@given(ROWS, st.booleans())
def test_no_set_of_rows_passes_the_bound(rows, nonnegative):
    x = torch.from_numpy(np.abs(rows) if nonnegative else rows)
    assert dense_kernel(x).logdet() <= log_det_bound(len(x), nonnegative) + 1e-9


@pytest.mark.parametrize("k", [1, 2, 3, 16, 64])
def test_orthogonal_rows_and_a_simplex_reach_the_bound(k):
    axes = torch.eye(k).double()
    assert math.isclose(dense_kernel(axes).logdet(), log_det_bound(k, nonnegative=True))
    assert math.isclose(dense_kernel(axes - 1 / k).logdet(), log_det_bound(k, nonnegative=False))


@given(st.sets(st.tuples(st.integers(), st.sampled_from(["train", "test"]), st.integers())))
def test_different_parts_give_different_63_bit_seeds(keys):
    seeds = {derive_seed(*key) for key in keys}
    assert len(seeds) == len(keys)
    assert all(0 <= seed < 2**63 for seed in seeds)
