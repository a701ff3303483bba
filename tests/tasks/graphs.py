"""Small graphs with each kind of label, and tasks that have been prepared on them."""

import numpy as np
import torch

from d2gcn_pl import ModelSettings
from d2gcn_pl.graph import UNLABELLED, Adjacency, Graph
from d2gcn_pl.tasks import TASKS

KINDS = "classes", "rare class", "multilabel", "regression", "counts"


def graph_of(kind, nodes=360, seed=0):
    """The labels follow two features, neighbours are alike, and every sixth node has no label."""
    torch.manual_seed(seed)
    x = torch.randn(nodes, 4)
    nearest = torch.cdist(x[:, :2], x[:, :2]).topk(4, largest=False).indices
    edges = torch.stack([torch.arange(nodes).repeat_interleave(4), nearest.flatten()])
    a, b = (x[:, :2] + 0.15 * torch.randn(nodes, 2)).T
    task, names, y = {
        "classes": ("classes", ["a", "b", "c"], torch.stack([a, b, -a - b], 1).argmax(1)),
        "rare class": ("classes", ["fraud", "fine"], (a < 1).long()),
        "multilabel": (
            "multilabel",
            ["a", "b", "c"],
            torch.stack([a > 0, b > 0.5, a < b], 1).char(),
        ),
        "regression": ("regression", ["price"], 5e6 + 1e5 * (a - b)),
        "counts": ("regression", ["visits"], torch.poisson((3 + a).exp())),
    }[kind]
    part = torch.arange(nodes) % 6
    y[part == 5] = torch.nan if task == "regression" else UNLABELLED
    masks = {"train": part < 3, "val": part == 3, "test": part == 4}
    splits = {name: mask.nonzero()[:, 0] for name, mask in masks.items()}
    ids = np.array([f"n{node}" for node in range(nodes)])
    adjacency = Adjacency.from_edges(edges, nodes)
    return Graph(adjacency, x, y, splits, names, ids, task=task).validated()


def labelled(task, train, val=None, outputs=None):
    """A graph that has only these labels."""
    y = train if val is None else torch.cat([train, val])
    width = outputs or {"classes": int(y.max()) + 1, "multilabel": y.shape[-1]}.get(task, 1)
    nodes, names = torch.arange(len(y)), [f"c{number}" for number in range(width)]
    splits = {"train": nodes[: len(train)], "val": nodes[len(train) :], "test": nodes[:0]}
    adjacency = Adjacency.from_edges(torch.empty(2, 0, dtype=torch.long), len(y))
    return Graph(adjacency, torch.ones(len(y), 1), y, splits, names, task=task)


def prepared(graph, **settings):
    task = TASKS[graph.task](ModelSettings(**settings).sized_for(graph))
    task.prepare(graph)
    return task
