import math

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GCN

from d2gcn_pl import D2GCN, draw_negatives
from d2gcn_pl.nn.activation import dropout
from d2gcn_pl.nn.sparse import SparseMatrix
from tests.small import dense, normalised, random_data


def test_the_plain_stack_without_negatives_is_pygs_gcn():
    data, theirs = random_data(), GCN(7, 5, 3, out_channels=2)
    ours = D2GCN(7, 5, 2, 3, "plain").eval()
    ours.load_state_dict(theirs.state_dict())
    assert_close(ours(data.x, data.edge_index), theirs(data.x, data.edge_index))


def test_the_authors_stack_adds_its_bias_before_aggregating():
    data, model = random_data(), D2GCN(7, 5, 2, 1, "authors").eval()
    a, _ = normalised(dense(data.edge_index, 60), 0)
    lin = model.conv(0).lin
    assert_close(model(data.x, data.edge_index), a @ (data.x @ lin.weight.T + lin.bias))


def test_the_residual_stack_equals_its_equation():
    data, model = random_data(), D2GCN(7, 5, 2, 3, omega=0.4, alpha=0.2, theta=0.7).eval()
    negatives = draw_negatives(data.edge_index, data.x)
    a, n = normalised(dense(data.edge_index, 60), dense(negatives, 60))
    h = first = model.encoder(data.x).relu()
    for layer, conv in enumerate(model.convs, 1):
        beta = math.log(0.7 / layer + 1)
        h = (0.8 * (a - 0.4 * n) @ ((1 - beta) * h + beta * conv.lin(h)) + 0.2 * first).relu()
    assert_close(model(data.x, data.edge_index, negatives), model.classifier(h))


@pytest.mark.parametrize("stack", ["plain", "residual"])
def test_features_too_wide_to_be_dense_train_with_input_dropout(stack):
    nodes, width = 200_000, 500_000  # 400 GB if they were ever made dense
    x = torch.sparse_csr_tensor(
        torch.arange(nodes + 1), torch.arange(nodes), torch.ones(nodes), (nodes, width)
    )
    torch.manual_seed(0)
    model = D2GCN(width, 2, 2, 1, stack, dropout=0, input_dropout=0.5)
    if stack == "residual":
        torch.nn.init.ones_(model.encoder.bias)
    model(x, torch.zeros(2, 0, dtype=torch.int64)).square().sum().backward()
    used = next(p for p in model.parameters() if width in p.shape).grad.any(0)
    assert used[:nodes].float().mean() == pytest.approx(0.5, abs=0.01)
    assert not used[nodes:].any()


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_dropout_keeps_the_stated_share_and_the_mean(p):
    torch.manual_seed(0)
    x = torch.ones(1001, 201)
    for out in (dropout(x, p), dropout(SparseMatrix.from_torch(x), p).values.view(x.shape)):
        assert (out == 0).float().mean() == pytest.approx(p, abs=0.005)
        assert out.max() == pytest.approx(1 / (1 - p), rel=1e-3)
        both = (out[:, 1:] == 0) & (out[:, :-1] == 0)
        assert both.float().mean() == pytest.approx(p * p, abs=0.005)


def test_the_decoupled_stack_spreads_logits_and_tends_to_the_linear_systems_solution():
    data, model = random_data(), D2GCN(7, 5, 2, 80, "decoupled", omega=0.05, alpha=0.3).eval()
    negatives = draw_negatives(data.edge_index, data.x)
    a, n = normalised(dense(data.edge_index, 60), dense(negatives, 60))
    logits = model.classifier(model.encoder(data.x).relu())
    limit = torch.linalg.solve(torch.eye(60) - 0.7 * (a - 0.05 * n), 0.3 * logits)
    assert_close(model(data.x, data.edge_index, negatives), limit)


def test_node_dropout_drops_whole_rows_in_training_only():
    torch.manual_seed(0)
    model = D2GCN(3, 4, 2, 1, "decoupled", dropout=0, input_dropout=0, node_dropout=0.25)
    x = torch.randn(4000, 3)
    noisy, whole = model.encode(x), model.eval().encode(x)
    kept = noisy.any(1)
    assert kept.float().mean() == pytest.approx(0.75, abs=0.02)
    assert_close(noisy[kept], whole[kept] / 0.75)


@pytest.mark.parametrize("stack", ["residual", "decoupled", "plain"])
def test_it_compiles_to_one_graph_with_the_same_logits_and_gradients(stack):
    data, model = random_data(), D2GCN(7, 5, 3, 2, stack, 0, 0, learn_omega=True)
    negatives = draw_negatives(data.edge_index, data.x)

    def results(network):
        out = network(data.x, data.edge_index, negatives)
        return out, torch.autograd.grad(out.square().sum(), list(model.parameters()))

    assert_close(results(torch.compile(model, backend="aot_eager", fullgraph=True)), results(model))


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # raised inside torch at a graph break
def test_it_compiles_in_pieces_around_sparse_features():
    data, model = random_data(sparse=True), D2GCN(200, 5, 3, 2).eval()
    compiled = torch.compile(model, backend="aot_eager")
    assert_close(compiled(data.x.to_sparse_csr(), data.edge_index), model(data.x, data.edge_index))
