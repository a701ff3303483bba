"""How much memory full-batch training needs, and whether there is that much."""

import os
from pathlib import Path

import psutil
import torch

from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph
from d2gcn_pl.negatives import Sampler
from d2gcn_pl.nn.network import Network
from d2gcn_pl.settings import ModelSettings

MINI_BATCH_FLAGS = "--data.batch_size 1024 --model.num_layers 3"
SMALLER_MODEL = "use fewer features or a smaller --model.hidden_channels"
_IN_FLIGHT = 6  # hidden states that are alive while a layer runs
_FOR_THE_LOSSES = 8  # copies of the logits, with consistency
_FOR_CONTRAST = 6  # hidden states
_BYTES_PER_ENTRY = 40  # of a sparse matrix: itself, its transpose, and the sort between them
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def full_batch_bytes(
    graph: Graph, network: Network, settings: ModelSettings, sampler: Sampler | None
) -> int:
    """An estimate of the peak memory of full-batch training."""
    nodes, x, capacity = graph.num_nodes, graph.x, sampler.capacity if sampler else 0
    negatives = int((graph.adjacency.degree + 1).clamp(max=capacity).sum())
    entries = len(graph.adjacency.indices) + nodes + negatives
    features = len(x.values()) * _BYTES_PER_ENTRY if x.is_sparse_csr else 3 * 4 * x.numel()
    in_flight = _IN_FLIGHT * settings.hidden_channels + _FOR_THE_LOSSES * graph.num_classes
    states = 4 * (nodes * in_flight + network.kept_values(nodes, entries))
    if settings.contrast:
        states += 4 * settings.hidden_channels * _FOR_CONTRAST * nodes
    return features + entries * _BYTES_PER_ENTRY + states + weight_bytes(network, settings)


def weight_bytes(network: Network, settings: ModelSettings) -> int:
    """The peak for the model's weights and all their copies, which mini-batches do not lower."""
    optimizer = 1 if settings.optimizer == "sgd" else 2  # momentum, or Adam's two moments
    training = 3 + optimizer  # the weights, their gradients and the best epoch's weights
    checkpoint = 2 + optimizer  # the same without gradients
    # The best checkpoint waits in memory, and is still there while a better one is copied.
    return 4 * sum(each.numel() for each in network.parameters()) * (training + 2 * checkpoint)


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
