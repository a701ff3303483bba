"""Small graphs, and the dense equation that results are checked against."""

import torch
from pytorch_lightning import Trainer
from torch_geometric.data import Data

from d2gcn_pl import GraphDataModule
from d2gcn_pl.inference.predictor import Predictor


def random_data(nodes=60, edges=150, features=7, classes=3, seed=0, sparse=False, weighted=False):
    """A PyG graph with an isolated node, a hub, a split and no repeated edge."""
    generator = torch.Generator().manual_seed(seed)
    linked = torch.rand(nodes, nodes, generator=generator) < edges / nodes**2
    linked[1, : nodes // 2] = True
    linked = (linked | linked.T).fill_diagonal_(False)
    linked[0] = linked[:, 0] = False
    x = torch.randn(nodes, 200 if sparse else features, generator=generator)
    if sparse:
        x *= torch.rand(x.shape, generator=generator) < 0.05
    part = torch.arange(nodes) % 5
    data = Data(x, linked.nonzero().T, y=torch.randint(classes, (nodes,), generator=generator))
    data.train_mask, data.val_mask, data.test_mask = part < 3, part == 3, part == 4
    if weighted:
        data.edge_weight = 0.5 + data.edge_index.sum(0) % 3
    return data


def dense(edge_index, nodes, weight=None):
    """The matrix with a row for each target."""
    values = torch.ones(edge_index.shape[1]) if weight is None else weight
    return torch.zeros(nodes, nodes, dtype=values.dtype).index_put(
        (edge_index[1], edge_index[0]), values, accumulate=True
    )


def normalised(adjacency, negatives):
    """The two matrices of eq. 9."""
    looped = adjacency + torch.eye(len(adjacency))
    scale = looped.sum(1).rsqrt()
    return scale[:, None] * looped * scale, scale[:, None] * negatives * scale


def states(network, batch, means=None, task=None):
    """Each layer's output on a batch."""
    return Predictor(network, means, task).states(batch)


def data_module(data=None, **settings):
    return GraphDataModule(random_data() if data is None else data, **settings)


def quiet_trainer(**settings):
    defaults = {
        "accelerator": "cpu",
        "devices": 1,
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    return Trainer(**defaults | settings)
