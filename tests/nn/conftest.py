import sys
import typing

import pytest


@pytest.fixture(autouse=True)
def pygs_layers_can_be_built(monkeypatch):
    """They are the reference here, but PyG 2.8 omits an argument that Python 3.15 requires."""
    if sys.version_info >= (3, 15):
        monkeypatch.setattr(
            "torch_geometric.inspector.eval_type",
            lambda hint, names: typing._eval_type(hint, names, None, ()),
        )
