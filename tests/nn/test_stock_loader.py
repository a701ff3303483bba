import runpy
from pathlib import Path

import pytest
import torch
from torch_geometric import typing

EXAMPLE = Path(__file__).parents[2] / "examples" / "stock_neighbor_loader.py"


@pytest.mark.skipif(
    not (typing.WITH_PYG_LIB or typing.WITH_TORCH_SPARSE), reason="needs pyg-lib or torch-sparse"
)
@pytest.mark.filterwarnings("ignore:Using 'NeighborSampler' without a 'pyg-lib'")
def test_the_example_learns_under_pygs_own_loader():
    torch.manual_seed(0)
    assert runpy.run_path(str(EXAMPLE))["main"](epochs=3) > 0.8
