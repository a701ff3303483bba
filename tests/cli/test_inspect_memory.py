import re

import pytest

from d2gcn_pl import D2GCN
from d2gcn_pl.cli import inspect

FEATURES = 100_000


@pytest.fixture
def wide_graph(tmp_path):
    (tmp_path / "nodes.csv").write_text("id,label\n0,x\n1,y\n2,x\n3,y\n")
    (tmp_path / "edges.csv").write_text("source,target\n0,1\n2,3\n")
    (tmp_path / "features.json").write_text(f"[[0], [1], [2], [3, {FEATURES - 1}]]")
    return f"--data.graph={tmp_path}"


@pytest.mark.parametrize(
    ("stack", "shared", "optimizer", "copies"),
    [("residual", True, "adam", 13), ("decoupled", True, "sgd", 10), ("plain", False, "adam", 13)],
)
def test_the_estimate_counts_the_weights_and_their_copies(
    cli, wide_graph, stack, shared, optimizer, copies
):
    flags = [f"--model.stack={stack}", f"--model.shared_weights={shared}"]
    printed = cli("inspect", wide_graph, *flags, f"--model.optimizer={optimizer}")
    megabytes = int(re.search(r"about ([\d,]+) MB", printed)[1].replace(",", ""))
    network = D2GCN(FEATURES, 64, 2, 4, stack, shared_weights=shared)
    weights = sum(parameter.nbytes for parameter in network.parameters())
    assert megabytes == pytest.approx(copies * weights / 1e6, rel=0.01)


def test_mini_batches_are_not_suggested_when_the_weights_do_not_fit(cli, wide_graph, monkeypatch):
    monkeypatch.setattr(inspect, "memory_bytes", lambda device: 10**8)
    assert "fewer features" in cli("inspect", wide_graph).splitlines()[-1]
