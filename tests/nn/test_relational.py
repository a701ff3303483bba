"""The relational stack, on a directed graph with types of edges and edge columns."""

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import d2gcn_pl
from d2gcn_pl import D2GCNModule, GraphDataModule
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Adjacency
from d2gcn_pl.loading.rows import neighbor_block
from d2gcn_pl.nn.relational import RelationalLayer
from d2gcn_pl.nn.sparse import SparseMatrix
from tests.small import quiet_trainer


def transfers(size=150, seed=0):
    rng = np.random.default_rng(seed)
    nodes = pd.DataFrame({"id": [f"n{i}" for i in range(size)], "f": rng.normal(size=size)})
    nodes["label"] = rng.choice(["a", "b", "c"], size)
    edges = pd.DataFrame(rng.choice(nodes["id"], (4 * size, 2)), columns=["source", "target"])
    edges["type"] = rng.choice(["wire", "card"], len(edges))
    return nodes, edges.assign(amount=rng.lognormal(size=len(edges)))


def test_computing_the_layers_again_changes_no_weight(monkeypatch):
    def weights():
        torch.manual_seed(0)
        module = D2GCNModule(stack="relational")
        quiet_trainer(max_epochs=3).fit(module, datamodule=GraphDataModule(transfers()))
        return module.state_dict()

    kept = weights()
    monkeypatch.setattr("d2gcn_pl.nn.relational._MOST_KEPT", 0)
    assert_close(weights(), kept)


@settings(max_examples=20)
@given(st.integers(0, 999), st.sampled_from([1, 2, 5, 16]), st.booleans(), st.booleans())
def test_the_layer_equals_its_equation(seed, count, shared, training):
    torch.manual_seed(seed)
    size, layer = 12, RelationalLayer(3, count, 0.3, False, shared).train(training)
    members = torch.rand(count, size, size) < 0.3 / count
    linked = (members.any(0) | members.any(0).T).fill_diagonal_(False)
    members[0] |= linked & ~members.any(0)
    members &= linked
    weight = torch.rand(size, size) + 0.5
    weight = (weight + weight.T) * linked
    lists = Adjacency.from_edges(linked.nonzero().T, size, weight[linked])
    masks = sum(members[bit].long() << bit for bit in range(count))[linked].short()
    block = neighbor_block(
        Adjacency(lists.indptr, lists.indices, lists.weight, masks), torch.arange(size)
    )
    negatives, x = torch.rand(size, size) * ~linked, torch.randn(size, 3)
    block = block.with_negatives(SparseMatrix.from_torch(negatives), None)

    u, degree = F.layer_norm(x, [3]), weight.sum(1) + 1
    thetas = layer.lin.weight.split(3, 1)
    expected = layer.root(u) + (degree.log()[:, None] - 2) * layer.degree_weight
    for theta, member in zip(thetas, members, strict=True):
        expected += F.normalize(member * weight / degree.sqrt(), p=1) @ u @ theta.T
    expected -= 0.3 * negatives @ u @ (sum(thetas) / count if shared else layer.neg_lin.weight).T
    assert_close(layer.propagate(x, block), expected)


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_mini_batches_equal_the_full_batch_at_full_fan_out(workers):
    def train(**batching):
        torch.manual_seed(0)
        model = D2GCNModule(8, 3, dropout=0, input_dropout=0, optimizer="sgd", lr=0.05, omega=0.5)
        data = GraphDataModule(transfers(), **batching)
        (trainer := quiet_trainer(max_epochs=8)).fit(model, data)
        assert (model.settings.stack, model.model.num_relations) == ("relational", 4)
        return model.state_dict(), trainer.predict(model, data)

    sampled = train(batch_size=999, num_neighbors=-1, num_negatives=-1, num_workers=workers)
    assert_close(sampled, train(), atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("directed", [True, False])
def test_only_direction_tells_senders_from_receivers(directed, tmp_path):
    """The label is the colour of the node that sends to a node, and not of the one it sends to."""
    rng = np.random.default_rng(0)
    colour, cycle = rng.integers(2, size=600), rng.permutation(600)
    nodes = pd.DataFrame({"id": cycle, "colour": colour, "label": np.roll(colour, 1)})
    edges = pd.DataFrame({"source": np.roll(cycle, 1), "target": cycle})
    given = {"trainer.max_epochs": 30, "trainer.default_root_dir": tmp_path}
    given |= {"model.label_inputs": False} | ({} if directed else {"data.directed": False})
    accuracy = d2gcn_pl.fit((nodes, edges), given).metrics["test/acc"]
    assert accuracy > 0.97 if directed else accuracy < 0.85


def test_a_directed_network_refuses_a_plain_edge_index():
    model, data = D2GCNModule(8, 1), GraphDataModule(transfers())
    quiet_trainer(max_epochs=1).fit(model, data)
    with pytest.raises(InputError, match="directions or types"):
        model(data.graph.x, data.graph.adjacency.edge_index())
