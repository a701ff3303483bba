import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GCNConv, Sequential

from d2gcn_pl import D2GCNConv, draw_negatives
from d2gcn_pl.errors import InputError
from tests.small import dense, normalised, random_data


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("sparse", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_values_and_gradients_equal_the_dense_equation(accelerator, shared, sparse, weighted):
    data = random_data(sparse=sparse, weighted=weighted)
    negatives = draw_negatives(data.edge_index, data.x)
    conv = D2GCNConv(data.num_features, 5, 0.7, learn_omega=True, shared_weights=shared)
    torch.nn.init.normal_(conv.bias)
    conv, x = conv.double().to(accelerator), data.x.double().to(accelerator).requires_grad_()
    weight = data.edge_weight.double().requires_grad_() if weighted else None
    leaves = [*conv.parameters(), *([] if sparse else [x]), *([weight] if weighted else [])]

    ones = torch.ones(data.num_edges).double()
    matrices = normalised(
        dense(data.edge_index, 60, weight if weighted else ones), dense(negatives, 60)
    )
    a, n = (matrix.to(accelerator) for matrix in matrices)
    second = conv.lin if shared else conv.neg_lin
    expected = a @ conv.lin(x) - conv.omega * n @ second(x) + conv.bias
    edges = (None if t is None else t.to(accelerator) for t in (data.edge_index, negatives, weight))
    actual = conv(x.detach().to_sparse_csr() if sparse else x, *edges)

    assert_close(actual, expected)
    gradients = (torch.autograd.grad(out.square().sum(), leaves) for out in (actual, expected))
    assert_close(*gradients)


@pytest.mark.parametrize("edges", [0, 200])
@pytest.mark.parametrize("weighted", [True, False])
def test_without_negatives_it_is_gcnconv_even_on_directed_repeated_and_looped_edges(
    edges, weighted
):
    torch.manual_seed(0)
    x, edge_index = torch.randn(20, 4), torch.randint(20, (2, edges))
    weight = 0.5 + edge_index.prod(0) % 3 if weighted else None
    theirs, ours = GCNConv(4, 3), D2GCNConv(4, 3)
    ours.load_state_dict(theirs.state_dict())
    assert_close(ours(x, edge_index, edge_weight=weight), theirs(x, edge_index, weight))


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "SparseTensor"])
def test_sparse_adjacency_gives_the_answer_of_edge_index(form):
    def convert(matrix):
        if form == "SparseTensor":
            return pytest.importorskip("torch_sparse").SparseTensor.from_dense(matrix)
        return getattr(matrix, f"to_sparse_{form}")()

    data = random_data(weighted=True)
    edges, weight = data.edge_index[:, ::3], data.edge_weight[::3]  # so direction matters
    negatives, conv = draw_negatives(edges, data.x), D2GCNConv(7, 3, omega=0.5)
    actual = conv(data.x, convert(dense(edges, 60, weight)), convert(dense(negatives, 60)))
    assert_close(actual, conv(data.x, edges, negatives, weight))


def test_it_works_inside_a_pyg_model():
    data, first, second = random_data(), D2GCNConv(7, 4), GCNConv(4, 2)
    negatives = draw_negatives(data.edge_index, data.x)
    model = Sequential("x, e, n", [(first, "x, e, n -> x"), (second, "x, e -> x")])
    expected = second(first(data.x, data.edge_index, negatives), data.edge_index)
    assert_close(model(data.x, data.edge_index, negatives), expected)


def test_whole_graph_degrees_make_a_sub_graph_exact_for_its_seed_nodes():
    data, conv = random_data(), D2GCNConv(7, 3)
    into_seeds = data.edge_index[:, data.edge_index[1] < 10]
    degree = data.edge_index[1].bincount(minlength=60)
    assert_close(conv(data.x, into_seeds, degree=degree)[:10], conv(data.x, data.edge_index)[:10])


def test_an_edge_out_of_range_is_named():
    with pytest.raises(InputError, match="neg_edge_index names node 3, but x has only 3 rows"):
        D2GCNConv(2, 2)(torch.ones(3, 2), torch.tensor([[0], [1]]), torch.tensor([[3], [1]]))
