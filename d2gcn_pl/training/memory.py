"""How much memory full-batch training needs, and whether there is that much."""

import os
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil
import torch

from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph

MINI_BATCH_FLAGS = "--data.batch_size 1024 --model.num_layers 3"
SMALLER_MODEL = "use fewer features or a smaller --model.hidden_channels"
_KEPT_PER_LAYER = 4  # hidden states that the backward pass keeps for a layer
_IN_FLIGHT = 6  # and those alive while a layer runs
_FOR_THE_LOSSES = 8  # copies of the logits, with consistency
_BYTES_PER_ENTRY = 40  # of a sparse matrix: itself, its transpose, and the sort between them
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def full_batch_bytes(graph: Graph, model: Mapping[str, Any], capacity: int) -> int:
    """An estimate of the peak, for the model's settings and up to ``capacity`` negatives a node."""
    nodes, x = graph.num_nodes, graph.x
    negatives = int((graph.adjacency.degree + 1).clamp(max=capacity).sum())
    entries = len(graph.adjacency.indices) + nodes + negatives
    features = len(x.values()) * _BYTES_PER_ENTRY if x.is_sparse_csr else 3 * 4 * x.numel()
    hidden, classes, layers = model["hidden_channels"], graph.num_classes, model["num_layers"]
    if model["stack"] == "decoupled":  # whose layers keep a state only to learn ω
        kept = _KEPT_PER_LAYER * hidden + layers * classes * model["learn_omega"]
    else:
        kept = _KEPT_PER_LAYER * layers * hidden
    states = kept + _IN_FLIGHT * hidden + _FOR_THE_LOSSES * classes
    return features + entries * _BYTES_PER_ENTRY + 4 * nodes * states + weight_bytes(graph, model)


def weight_bytes(graph: Graph, model: Mapping[str, Any]) -> int:
    """The peak for the model's weights and all their copies, which mini-batches do not lower."""
    optimizer = 1 if model["optimizer"] == "sgd" else 2  # momentum, or Adam's two moments
    training = 3 + optimizer  # the weights, their gradients and the best epoch's weights
    checkpoint = 2 + optimizer  # the same without gradients
    # The best checkpoint waits in memory, and is still there while a better one is copied.
    return 4 * _num_weights(graph, model) * (training + 2 * checkpoint)


def _num_weights(graph: Graph, model: Mapping[str, Any]) -> int:
    """Biases are too few to count."""
    features, classes = graph.num_features, graph.num_classes
    hidden, layers = model["hidden_channels"], model["num_layers"]
    matrices = 1 if model["shared_weights"] else 2
    if model["stack"] in ("residual", "decoupled"):
        in_layers = matrices * layers * hidden**2 if model["stack"] == "residual" else 0
        return (features + classes) * hidden + in_layers
    widths = [features, *[hidden] * (layers - 1), classes]
    return matrices * sum(inputs * outputs for inputs, outputs in pairwise(widths))


def memory_bytes(device: torch.device) -> int:
    """The device's memory, within the container's limit and the SLURM job's."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limits = [psutil.virtual_memory().total]
    if _CGROUP_LIMIT.exists() and (limit := _CGROUP_LIMIT.read_text().strip()).isdigit():
        limits.append(int(limit))
    if megabytes := int(os.environ.get("SLURM_MEM_PER_NODE", 0)):
        limits.append(megabytes * 2**20)
    return min(limits)


def check_full_batch_fits(needed: int, device: torch.device) -> None:
    if needed > (available := memory_bytes(device)):
        raise InputError(
            f"Full-batch training needs about {needed / 1e9:,.1f} GB, and the {device.type} device "
            f"has {available / 1e9:,.1f} GB; use mini-batches: {MINI_BATCH_FLAGS}. With very "
            f"many features, {SMALLER_MODEL}."
        )
