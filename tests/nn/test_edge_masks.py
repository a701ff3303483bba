"""PyG's explainers mask our layers' messages just as they mask those of PyG's own layers."""

import copy
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.explain import CaptumExplainer, Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import set_masks
from torch_geometric.nn import GATConv, GCNConv, SAGEConv, Sequential

from d2gcn_pl import D2GCNConv, ModelSettings
from d2gcn_pl.nn import STACKS
from d2gcn_pl.nn.network import LayeredNetwork
from tests.small import dense, normalised, random_data

DATA = random_data(30, 40)
EDGES = torch.cat([DATA.edge_index, torch.tensor([[4], [4]])], 1).flip(1)  # with a self-loop
CONFIG = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}


def network(stack, layers=2):
    torch.manual_seed(0)
    sizes = {"in_channels": 7, "hidden_channels": 8, "out_channels": 3, "num_relations": 1}
    return ModelSettings(stack=stack, num_layers=layers, **sizes).build_network().eval()


def takes_masks(kind):
    return issubclass(kind, LayeredNetwork) and kind.uses_edges


def explained(model, algorithm, edges=DATA.edge_index):
    torch.manual_seed(1)
    explainer = Explainer(model, algorithm, "model", CONFIG, "attributes", "object")
    return explainer(DATA.x, edges, index=5)


@pytest.mark.filterwarnings("ignore:Input Tensor")
@pytest.mark.parametrize("algorithm", [GNNExplainer(5), CaptumExplainer("IntegratedGradients")])
def test_an_explainer_finds_what_it_finds_in_pygs_gcn(algorithm):
    ours, first, second = network("plain"), GCNConv(7, 8), GCNConv(8, 3)
    for theirs, own in zip((first, second), ours.convs, strict=True):
        theirs.load_state_dict(own.state_dict())
    steps = [(first, "x, edges -> x"), torch.nn.ReLU(), (second, "x, edges -> x")]
    before = ours(DATA.x, DATA.edge_index)
    found, expected = (explained(each, algorithm) for each in (ours, Sequential("x, edges", steps)))
    assert found.edge_mask.abs().sum() > 0
    assert_close(found.edge_mask, expected.edge_mask)
    assert_close(found.node_mask, expected.node_mask)
    assert torch.equal(copy.deepcopy(ours)(DATA.x, DATA.edge_index), before)


def test_a_mask_scales_the_neighbours_messages_alone():
    conv, mask = D2GCNConv(7, 3, omega=0.3), torch.randn(EDGES.shape[1])
    negatives = torch.randint(30, (2, 20))
    set_masks(conv, mask, EDGES)
    near, far = normalised(dense(DATA.edge_index, 30), dense(negatives, 30))
    factors = dense(EDGES, 30, mask.sigmoid()).fill_diagonal_(1)
    assert_close(conv(DATA.x, EDGES, negatives), (near * factors - 0.3 * far) @ conv.lin(DATA.x))


@pytest.mark.parametrize("stack", ["sage", "gat"])
def test_a_baseline_is_masked_as_pygs_layer_is(stack):
    ours, mask = network(stack, layers=1), torch.rand(EDGES.shape[1])
    own = ours.conv(0)
    if stack == "sage":
        theirs = SAGEConv(7, 3, bias=False)
        theirs.lin_l.weight, theirs.lin_r.weight = own.lin.weight, own.root.weight
    else:
        theirs = GATConv(7, 3, own.heads, concat=False)
        theirs.lin.weight = own.lin.weight
        theirs.att_src.data[0], theirs.att_dst.data[0] = own.att_src.data, own.att_dst.data
    set_masks(ours, mask, EDGES, apply_sigmoid=False)
    set_masks(theirs, mask[1:], EDGES[:, 1:], apply_sigmoid=False)
    assert_close(ours(DATA.x, EDGES), theirs(DATA.x, EDGES[:, 1:]))


@pytest.mark.parametrize("stack", [name for name, kind in STACKS.items() if takes_masks(kind)])
def test_only_edges_within_reach_matter_in_any_stack(stack):
    model = network(stack)
    mask = explained(model, GNNExplainer(2), EDGES).edge_mask
    sources, targets = EDGES
    within_reach = (targets == 5) | torch.isin(targets, sources[targets == 5])
    assert mask[targets == 5].all() and not mask[~within_reach].any()


@pytest.mark.slow
def test_a_layer_imports_no_pyg_and_takes_masks_once_the_program_does():
    program = """
import sys, torch, d2gcn_pl
model = d2gcn_pl.D2GCN(2, 4, 2)
assert "torch_geometric" not in sys.modules
from torch_geometric.explain import Explainer, GNNExplainer
explainer = Explainer(model, GNNExplainer(2), "model", CONFIG, edge_mask_type="object")
assert explainer(torch.eye(2), torch.tensor([[0], [1]]), index=1).edge_mask > 0
"""
    subprocess.run([sys.executable, "-c", f"CONFIG = {CONFIG}{program}"], check=True)
