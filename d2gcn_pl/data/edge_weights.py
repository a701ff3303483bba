"""Applying the edge-weight encoder to a graph's neighbour lists."""

from dataclasses import replace

import torch

from d2gcn_pl.features.base import State
from d2gcn_pl.features.edge_weight import EdgeWeightEncoder
from d2gcn_pl.graph import Adjacency

WEIGHT_SCALING = "weight_scaling"  # the key of the encoder's state in Graph.schema


def scale_weights(
    adjacency: Adjacency, state: State | None, notes: list[str]
) -> tuple[Adjacency, State]:
    """Return the lists with scaled weights, and the scaling, which is fitted if none is given."""
    assert adjacency.weight is not None
    weight = adjacency.weight.numpy()
    encoder = EdgeWeightEncoder(state) if state else EdgeWeightEncoder.fit(weight, notes)
    [scaled] = encoder.transform(weight, notes)
    return replace(adjacency, weight=torch.from_numpy(scaled[:, 0])), encoder.state
