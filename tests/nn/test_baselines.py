"""The baselines against PyG's layers, and against the dense equation for their negatives."""

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GATConv, SAGEConv

from d2gcn_pl import ModelSettings, draw_negatives
from d2gcn_pl.nn.runner import last
from tests.small import data_module, dense, normalised, random_data, states


def build(stack, graph, **given):
    torch.manual_seed(0)
    sizes = {"in_channels": graph.num_features, "out_channels": 3, "hidden_channels": 16}
    network = ModelSettings(stack=stack, dropout=0, **sizes | given).build_network()
    for conv in network.convs:
        torch.nn.init.normal_(conv.bias)
    return network


def reference(stack, conv):
    """PyG's layer with the same weights, and which of its parameters each of ours is."""
    if stack == "mlp":
        layer = torch.nn.Linear(conv.in_channels, conv.out_channels)
        pairs = [(conv.lin.weight, layer.weight), (conv.bias, layer.bias)]
    elif stack == "sage":
        layer = SAGEConv(conv.in_channels, conv.out_channels)
        pairs = [(conv.lin.weight, layer.lin_l.weight), (conv.bias, layer.lin_l.bias)]
        pairs.append((conv.root.weight, layer.lin_r.weight))
    else:
        layer = GATConv(conv.in_channels, conv.out_channels // conv.heads, conv.heads)
        pairs = [(conv.lin.weight, layer.lin.weight), (conv.bias, layer.bias)]
        pairs += [(conv.att_src, layer.att_src), (conv.att_dst, layer.att_dst)]
    for ours, theirs in pairs:
        theirs.data.copy_(ours.data)
    return layer, pairs


@pytest.mark.parametrize("stack", ["mlp", "sage", "gat"])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("with_negatives", [False, True])
def test_logits_and_gradients_are_pygs(stack, sparse, with_negatives):
    graph = random_data(sparse=sparse)
    data = data_module(graph) if with_negatives else data_module(graph, negatives=None)
    (batch,), network = data.train_dataloader(), build(stack, graph, omega=0.4)
    _, far = normalised(dense(graph.edge_index, 60), dense(batch.tensors().neg_edge_index, 60))
    assert far.any() == with_negatives
    h, pairs = graph.x, []
    for conv in network.convs:
        layer, own = reference(stack, conv)
        expected = layer(h) if stack == "mlp" else layer(h, graph.edge_index)
        expected = expected - 0.4 * far @ h @ own[0][1].T
        h, pairs = expected.relu(), pairs + own
    found = last(states(network, batch))
    assert_close(found, expected, rtol=1e-4, atol=1e-5)
    negatives = batch.tensors().neg_edge_index
    looped = torch.cat([graph.edge_index, torch.tensor([[3], [3]])], 1)
    logits = expected.view(60, -1, 3).mean(1)  # over gat's heads
    assert_close(network(graph.x, looped, negatives), logits, rtol=1e-4, atol=1e-5)
    for out in (found, expected):
        out.square().mean().backward()
    for ours, theirs in pairs:
        assert_close(ours.grad, theirs.grad.view_as(ours), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "given",
    [{"stack": stack} for stack in ("mlp", "sage", "gat")]
    + [{"network": "examples.own_network.Repelling"}],
    ids=str,
)
@pytest.mark.parametrize("sparse", [False, True])
def test_at_full_fan_out_a_mini_batch_gives_the_full_batchs_logits(given, sparse):
    graph = random_data(300, 400, sparse=sparse)
    sizes = {"in_channels": graph.num_features, "out_channels": 3}
    network = ModelSettings(omega=0.5, **sizes | given).build_network().eval()
    fanouts = {"batch_size": 5, "num_neighbors": [-1, -1], "num_negatives": -1}
    mini, full = (
        next(iter(data_module(graph, **kind).train_dataloader())) for kind in (fanouts, {})
    )
    expected = last(states(network, full))[mini.n_id[:5]]
    assert_close(last(states(network, mini)), expected, rtol=0, atol=1e-5)


def test_a_batchs_tensors_are_the_graph_and_its_negatives():
    graph = random_data(sparse=True)
    (batch,) = (data := data_module(graph)).train_dataloader()
    x, edges, negatives, rows, y = batch.tensors()
    assert_close((x, y), (graph.x, graph.y[graph.train_mask]))
    assert torch.equal(rows, graph.train_mask.nonzero()[:, 0])
    assert torch.equal(dense(edges, 60), dense(graph.edge_index, 60))
    assert torch.equal(negatives, data.draws.for_epoch(0).edge_index())
    assert negatives.shape == draw_negatives(graph.edge_index, graph.x).shape
