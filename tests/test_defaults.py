from dataclasses import replace

import networkx as nx
import pytest
import torch

from d2gcn_pl import ModelSettings
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.data.splits import SplitOptions
from d2gcn_pl.data.synthetic import SyntheticOptions
from d2gcn_pl.defaults import adjusted_homophily


def generated(features=8, homophily=0.8, train=0.6, nodes=400, types=1):
    options = SyntheticOptions(nodes, 10, features, 4, homophily, num_edge_types=types)
    return load_graph(Source("synthetic", split=SplitOptions(train), synthetic=options))


@pytest.mark.parametrize("homophily", [0, 0.25, 0.9])
def test_adjusted_homophily_is_the_assortativity_of_the_training_nodes(homophily):
    graph = generated(homophily=homophily)
    network = nx.Graph(graph.adjacency.edge_index().T.tolist())
    nx.set_node_attributes(network, dict(enumerate(graph.y.tolist())), "y")
    among_training = network.subgraph(graph.splits["train"].tolist())
    expected = nx.attribute_assortativity_coefficient(among_training, "y")
    assert adjusted_homophily(graph) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("graph", "given", "stack"),
    [
        ({}, {}, "residual"),
        ({"nodes": 9000}, {}, "relational"),
        ({"nodes": 9000, "features": 300}, {}, "residual"),
        ({"homophily": 0.2}, {}, "relational"),
        ({"homophily": 0.2, "train": 0.05}, {}, "residual"),
        ({"homophily": 0.2, "train": 0.05, "types": 2}, {}, "residual"),
        ({"homophily": 0.2, "train": 0.05, "types": 2, "nodes": 9000}, {}, "relational"),
        ({"features": 300, "homophily": 0.2}, {}, "relational"),
        ({"homophily": 0.2}, {"theta": 0.5}, "residual"),
        ({"homophily": 0.2}, {"consistency": 0}, "residual"),
        ({"train": 0.05}, {"stack": "relational"}, "relational"),
        ({"train": 0.05}, {"bands": 4}, "relational"),
    ],
)
def test_the_stack_follows_the_graph_and_the_settings_that_were_given(graph, given, stack):
    settings = ModelSettings(**given).sized_for(generated(**graph))
    assert (settings.stack, settings.label_inputs) == (stack, stack == "relational")


def test_the_choice_sees_only_training_labels():
    graph = generated(300)
    y = torch.randint(4, [400])
    y[graph.splits["train"]] = graph.y[graph.splits["train"]]
    assert adjusted_homophily(replace(graph, y=y)) == adjusted_homophily(graph)
