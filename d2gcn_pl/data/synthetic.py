"""A seeded generator of labelled graphs: a degree-corrected stochastic block model."""

from dataclasses import dataclass

import numpy as np
import torch

from d2gcn_pl.data.splits import SplitOptions, stratified_split
from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.graph import MAX_NODES, Adjacency, Graph

CHUNK = 2**18
MAX_ROUNDS = 50


@dataclass(frozen=True)
class SyntheticOptions:
    """The graph that the name "synthetic" generates.

    Args:
        num_nodes: The number of nodes.
        mean_degree: The mean number of neighbours, which is 2 * edges / nodes.
        num_features: The number of features, all dense.
        num_classes: The number of classes, which are communities of equal size.
        homophily: The probability that an edge joins two nodes of the same class.
        noise: The standard deviation of the noise that is added to each feature. Without it, a
            node's features are its class's mean, which is a random unit vector.
        seed: The random seed of the edges, labels and features.
    """

    num_nodes: int = 3000
    mean_degree: float = 10.0
    num_features: int = 32
    num_classes: int = 6
    homophily: float = 0.7
    noise: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        require_range("synthetic.num_nodes", self.num_nodes, 2, MAX_NODES)
        require_range("synthetic.mean_degree", self.mean_degree, 0, self.num_nodes - 1)
        require_range("synthetic.num_features", self.num_features, 1, 2**20)
        require_range("synthetic.num_classes", self.num_classes, 2, self.num_nodes)
        require_range("synthetic.homophily", self.homophily, 0, 1)
        require_range("synthetic.noise", self.noise, 0, 1e6)
        require_range("synthetic.seed", self.seed, 0)

    @property
    def num_edges(self) -> int:
        return round(self.num_nodes * self.mean_degree / 2)


def generate(options: SyntheticOptions, split: SplitOptions | None = None) -> Graph:
    """Generate the graph that ``options`` describe. The same options give the same graph."""
    layout, wiring, noise = np.random.default_rng(options.seed).spawn(3)
    try:
        x = np.empty((options.num_nodes, options.num_features), np.float32)
        keys = np.empty(options.num_edges, np.int64)
    except (MemoryError, ValueError):
        raise InputError(
            f"A graph of {options.num_nodes:,} nodes, {options.num_edges:,} edges and "
            f"{options.num_features:,} features does not fit in memory; ask for a smaller one."
        ) from None

    # Nodes are shuffled into slots. Slot s has class s % num_classes, and low slots are the hubs.
    node_at = layout.permutation(options.num_nodes).astype(np.int32)
    y = np.empty(options.num_nodes, np.int64)
    y[node_at] = np.arange(options.num_nodes) % options.num_classes

    found = _fill_with_edges(keys, options, wiring)
    edges = np.stack([node_at[end(keys[:found], len(y))] for end in (np.floor_divide, np.mod)])
    del keys
    adjacency = Adjacency.from_edges(torch.from_numpy(edges), options.num_nodes)
    del edges
    _fill_with_features(x, y, options, noise)

    notes = []
    if found < 0.99 * options.num_edges:
        notes.append(f"The communities had room for {found:,} of {options.num_edges:,} edges.")
    labels = torch.from_numpy(y)
    splits = stratified_split(labels, split or SplitOptions())
    names = [str(label) for label in range(options.num_classes)]
    return Graph(adjacency, torch.from_numpy(x), labels, splits, names, notes=notes).validated()


def _fill_with_edges(keys: np.ndarray, options: SyntheticOptions, rng: np.random.Generator) -> int:
    """Draw edges and redraw the repeats. Put the distinct ones first, and return their number."""
    found = 0
    for _ in range(MAX_ROUNDS):
        if found >= 0.999 * len(keys):
            break
        for start in range(found, len(keys), CHUNK):
            chunk = keys[start : start + CHUNK]
            chunk[:] = _draw_edges(len(chunk), options, rng)
        keys.sort()
        distinct = keys >= 0
        distinct[1:] &= keys[1:] != keys[:-1]
        found = int(distinct.sum())
        keys[:found] = keys[distinct]
    return found


def _draw_edges(count: int, options: SyntheticOptions, rng: np.random.Generator) -> np.ndarray:
    """Draw ``count`` edges, each as ``lower slot * N + higher slot``, or -1 for a self-loop."""
    nodes, classes = options.num_nodes, options.num_classes
    home = rng.integers(classes, size=count)
    away = (home + rng.integers(1, classes, size=count)) % classes
    community = np.stack([home, np.where(rng.random(count) < options.homophily, home, away)])
    size = (nodes - community + classes - 1) // classes
    # Squaring makes the r-th slot's degree fall as 1 / √r, a power law of exponent 3.
    one, other = (rng.random((2, count)) ** 2 * size).astype(np.int64) * classes + community
    return np.where(one == other, -1, np.minimum(one, other) * nodes + np.maximum(one, other))


def _fill_with_features(
    x: np.ndarray, y: np.ndarray, options: SyntheticOptions, rng: np.random.Generator
) -> None:
    centres = rng.standard_normal((options.num_classes, options.num_features), np.float32)
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    rng.standard_normal(dtype=np.float32, out=x)
    x *= options.noise
    step = max(1, CHUNK // options.num_features)
    for start in range(0, len(x), step):
        x[start : start + step] += centres[y[start : start + step]]
