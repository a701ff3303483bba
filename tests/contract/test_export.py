"""An exported program gives what ``predict`` gives, on graphs of any size."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

import d2gcn_pl
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import has_label
from d2gcn_pl.nn import STACKS
from tests.cli.test_init_from import tables
from tests.ensembles import QUIET, ensemble_of

SMALL = QUIET | {"trainer.max_epochs": 2, "model.num_layers": 2, "model.hidden_channels": 8}
SMALL |= {"model.omega": 0.5}
NEARBY = {"data.negatives": "DPPSampler", "data.negatives.pool": "dfs"}
ELSEWHERE = """
import sys, torch
sys.modules["d2gcn_pl"] = sys.modules["d2gcn_kernels"] = sys.modules["torch_geometric"] = None
program = torch.export.load("model.pt2").module()
torch.save(program(**torch.load("inputs.pt")), "outputs.pt")
"""


def weighted(nodes, edges):
    """Some of its nodes have no edge, and the last two thirds have no label."""
    random = torch.Generator().manual_seed(nodes)
    ends = torch.randint(nodes, (2, edges), generator=random).sort(0).values
    y = torch.arange(nodes) % 3
    x = torch.randn(nodes, 6, generator=random) + y[:, None]
    y[nodes // 3 :] = -1
    return Data(x, ends, y=y, edge_weight=torch.rand(edges, generator=random) + 0.5)


def fit(graph, folder, settings):
    return d2gcn_pl.fit(graph, SMALL | {"trainer.default_root_dir": folder} | settings)


def check(model, graph, found):
    """A node whose own label is an input is not predicted."""
    inputs, table = model.tensors(graph), model.predict(graph)
    rows = ~has_label(inputs["labels"]).numpy() if "labels" in inputs else slice(None)
    expected = table.filter(regex="^p_|^prediction$|^embedding_").to_numpy()
    numbers = found["predictions" if "predictions" in found else "probabilities"]
    np.testing.assert_allclose(numbers.view(expected.shape)[rows], expected[rows], 1e-4, 1e-5)
    if model.task == "classes":
        assert (np.array(model.class_names)[found["labels"].numpy()] == table["label"])[rows].all()


def check_program(model, *graphs):
    program = model.export().module()
    for graph in graphs:
        check(model, graph, program(**model.tensors(graph)))
    return program


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [{"model.stack": stack} for stack in STACKS if stack != "ensemble"]
    + [{"model.stack": "plain", "model.shared_weights": False} | NEARBY]
    + [{"model.network": "torch_geometric.nn.GraphSAGE"}],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_every_network_takes_graphs_of_any_size(settings, tmp_path):
    model = fit(weighted(300, 500), tmp_path, settings)
    check_program(model, *(weighted(*size) for size in [(300, 500), (7, 40), (100_000, 3), (1, 1)]))


@pytest.mark.parametrize(
    "task",
    ["classes", *(pytest.param(t, marks=pytest.mark.slow) for t in ("multilabel", "regression"))],
)
def test_every_task_with_relations_and_labels_as_inputs(task, tmp_path):
    graph = tables(0, 300, task)
    model = fit(graph, tmp_path, {"data.task": task})
    inputs = model.tensors()
    assert list(inputs) == ["x", "edge_index", "relations", "labels"]
    program = check_program(model, graph, tables(300, 20, task))
    edges, relations = inputs["edge_index"], inputs["relations"]
    one_way, twice = (edges[0] < edges[1]).nonzero()[:, 0], torch.arange(len(relations)).repeat(2)
    for kept in (one_way, twice):
        with pytest.raises(RuntimeError, match="once in each direction"):
            program(**inputs | {"edge_index": edges[:, kept], "relations": relations[kept]})


@pytest.mark.slow
def test_embeddings(tmp_path):
    check_program(fit(weighted(90, 200), tmp_path, {"data.task": "embeddings"}), weighted(40, 50))


def test_negatives_that_are_drawn_at_each_layer_are_refused(tmp_path):
    model = fit(weighted(90, 200), tmp_path, NEARBY | {"data.per_layer": True})
    with pytest.raises(InputError, match="per_layer false"):
        model.export()


@pytest.mark.slow
def test_a_saved_ensemble_runs_where_only_torch_can_be_imported(tmp_path):
    ensemble_of(tables(0, 200), tmp_path / "run")
    model, other = d2gcn_pl.load(tmp_path / "run"), tables(200, 33)
    torch.export.save(model.export(tables(0, 200)), tmp_path / "model.pt2")
    torch.save(model.tensors(other), tmp_path / "inputs.pt")
    subprocess.run([sys.executable, "-c", ELSEWHERE], cwd=tmp_path, check=True)
    check(model, other, torch.load(tmp_path / "outputs.pt"))
