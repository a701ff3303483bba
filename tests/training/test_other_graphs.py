"""A trained model refuses a graph whose relations or features mean something else."""

from dataclasses import replace

import pytest
import torch
from torch_geometric.data import Data

import d2gcn_pl
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.data.store import write_store
from d2gcn_pl.errors import InputError
from tests.cli.test_init_from import QUICK, SMALL, tables

SETTINGS = QUICK | SMALL | {"trainer.max_epochs": 1, "data.negatives": None}


def fitted(graph, folder, stack="relational"):
    settings = SETTINGS | {"model.stack": stack, "trainer.default_root_dir": folder}
    return d2gcn_pl.fit(graph, settings)


def directed():
    random = torch.Generator().manual_seed(0)
    edges = torch.randint(60, (2, 150), generator=random)
    return Data(torch.randn(60, 4, generator=random), edges, y=torch.arange(60) % 2)


def test_relations_must_have_the_models_names_and_order(tmp_path):
    graph = replace(load_graph(Source(directed())), schema={})
    assert graph.relations == ["in", "out"]
    fitted(graph, tmp_path / "run")
    model = d2gcn_pl.load(tmp_path / "run")
    write_store(swapped := replace(graph, relations=["out", "in"]), tmp_path / "store")
    plain = replace(graph, adjacency=replace(graph.adjacency, relations=None), relations=[])
    for other in (swapped, tmp_path / "store", replace(graph, relations=["in", "to"]), plain):
        with pytest.raises(InputError, match="weights for the relations 'in', 'out', but"):
            model.predict(other)
    blind = fitted(graph, tmp_path / "blind", "residual")
    assert blind.predict(swapped).equals(blind.predict())


def test_a_directed_matrix_is_not_taken_for_named_columns(tmp_path):
    model = fitted(tables(0, 60), tmp_path)
    data = directed()
    data.x = torch.ones(60, model.settings.in_channels)
    with pytest.raises(InputError, match="named columns, but this graph's come from a plain"):
        model.predict(load_graph(Source(data)))


def test_a_graph_with_scales_of_its_own_is_refused(tmp_path):
    nodes, edges = tables(0, 60)
    model = fitted((nodes, edges), tmp_path)
    with pytest.raises(InputError, match="not encoded as in training"):
        model.predict(load_graph(Source((nodes.assign(age=nodes["age"] + 9), edges))))


def test_labels_of_another_form_are_refused_as_inputs(tmp_path):
    data = directed()
    flags = (data.x > 0).float()
    model = fitted(Data(data.x, data.edge_index, y=flags[:, :3]), tmp_path)
    for y in (flags[:, :2], flags, flags[:, 0]):
        with pytest.raises(InputError, match="multilabel with 3 outputs, but"):
            model.predict(Data(data.x, data.edge_index, y=y))
    assert len(model.predict(Data(data.x, data.edge_index))) == 60


def test_a_graph_that_shows_no_label_is_pointed_out(tmp_path, caplog):
    model, data = fitted(directed(), tmp_path), directed()
    torch.manual_seed(0)
    other = Data(torch.randn(70, 4), torch.randint(70, (2, 200)), y=torch.randint(2, (70,)))
    with_split = Data(**other.to_dict(), train_mask=torch.arange(70) < 30)
    for graph, warns in ((data, False), (with_split, False), (other, True)):
        caplog.clear()
        model.predict(graph)
        assert ("this graph gives it none" in caplog.text) == warns
