import re

import networkx as nx
import pandas as pd
import pytest
import torch

from d2gcn_pl.data import report
from d2gcn_pl.data.synthetic import SyntheticOptions, generate
from d2gcn_pl.graph import Adjacency, Graph
from tests.data.files.sample import frames, read_object


def lines(graph):
    return [" ".join(line.split()) for line in report.describe(graph).splitlines()]


def test_shape_and_classes(monkeypatch):
    monkeypatch.setattr(report, "_EDGES_A_CHUNK", 3)
    monkeypatch.setattr(report, "MAX_LISTED_CLASSES", 1)
    edges = torch.tensor([[0, 1, 2, 4], [1, 2, 3, 5]])
    y = torch.tensor([1, 1, 1, 0, 0, -1, -1])
    splits = {"train": torch.tensor([0, 1]), "val": torch.tensor([3]), "test": torch.tensor([2])}
    graph = Graph(Adjacency.from_edges(edges, 7), torch.ones(7, 2), y, splits, ["no", "yes"])
    assert lines(graph) == [
        "Graph",
        "nodes 7",
        "edges 4, undirected",
        "features 2, dense",
        "degree mean 1.1, median 1, largest 2; 1 nodes have no edge",
        "components 3; the largest has 4 nodes (57.1%)",
        "",
        "Classes",
        "class nodes train val test share",
        "yes 3 2 0 1 60.0%",
        "1 others 2 0 1 0 40.0%",
        "all 2 5 2 1 1 100.0%",
        "2 nodes have no label.",
        "No training node has the class no.",
        "Homophily: 66.7% of the edges between labelled nodes are within a class "
        "(72.2% by chance).",
    ]


def test_homophily_agrees_with_networkx():
    network = nx.karate_club_graph()
    share, chance = map(float, re.findall(r"([\d.]+)%", lines(read_object(network))[-1]))
    expected = nx.attribute_assortativity_coefficient(network, "club")
    assert (share - chance) / (100 - chance) == pytest.approx(expected, abs=2e-3)


def test_columns():
    assert {
        "label label",
        "number, standardised age (6 missing)",
        "category, one-hot city (3 values)",
        "number with heavy tails, as quantiles income",
        "0 or 1, as it is member",
        "left out name (unique text)",
    } <= set(lines(read_object(frames())))


def test_edges_alone():
    assert lines(read_object(pd.DataFrame([(1, 2)])))[-1] == "No node has a label."


def test_several_labels_and_relations():
    graph = generate(SyntheticOptions(60, num_classes=2), task="multilabel", directed=True)
    found, edges = lines(graph), len(graph.adjacency.indices) // 2
    counts = [int(graph.y[nodes, 0].sum()) for nodes in (slice(None), *graph.splits.values())]
    assert f"0 {' '.join(map(str, counts))} {counts[0] / 60:.1%}" in found
    assert {f"edges {edges}, directed", f"in {edges} neighbours"} <= set(found)


def test_a_number_to_regress():
    graph = generate(SyntheticOptions(60), task="regression")
    y = graph.y[graph.splits["val"]].double()
    assert f"val 12 {y.mean():.5g} {y.std(correction=0):.5g} {y.min():.5g} {y.max():.5g}" in lines(
        graph
    )
