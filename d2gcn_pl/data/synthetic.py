"""A seeded generator of labelled graphs: a degree-corrected stochastic block model."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from d2gcn_pl.data.relations import RELATIONS, Kinds, Types, fit_relations, relation_masks
from d2gcn_pl.data.splits import SplitOptions, stratified_split
from d2gcn_pl.errors import InputError, require_range
from d2gcn_pl.features.base import State
from d2gcn_pl.graph import DIRECTED, MAX_NODES, MAX_RELATIONS, Adjacency, Graph, TaskName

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
        num_edge_types: The number of types of edge. With several, the first is more often within a
            class than the others.
    """

    num_nodes: int = 3000
    mean_degree: float = 10.0
    num_features: int = 32
    num_classes: int = 6
    homophily: float = 0.7
    noise: float = 1.0
    seed: int = 0
    num_edge_types: int = 1

    def __post_init__(self) -> None:
        require_range("synthetic.num_nodes", self.num_nodes, 2, MAX_NODES)
        require_range("synthetic.mean_degree", self.mean_degree, 0, self.num_nodes - 1)
        require_range("synthetic.num_features", self.num_features, 1, 2**20)
        require_range("synthetic.num_classes", self.num_classes, 2, self.num_nodes)
        require_range("synthetic.homophily", self.homophily, 0, 1)
        require_range("synthetic.noise", self.noise, 0, 1e6)
        require_range("synthetic.seed", self.seed, 0)
        require_range("synthetic.num_edge_types", self.num_edge_types, 1, MAX_RELATIONS // 2)

    @property
    def num_edges(self) -> int:
        return round(self.num_nodes * self.mean_degree / 2)


def generate(
    options: SyntheticOptions,
    split: SplitOptions | None = None,
    task: TaskName = "classes",
    directed: bool = False,
) -> Graph:
    """Generate the graph that ``options`` describe. The same options give the same graph.

    A node's number to regress is that of its class, plus noise. With several labels, it has its
    class's and perhaps the next one's. A directed edge runs towards the end that is more of a hub.
    """
    layout, wiring, noise, extras = np.random.default_rng(options.seed).spawn(4)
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
    schema: State = {DIRECTED: True} if directed else {}
    if found and (directed or options.num_edge_types > 1):
        adjacency, schema[RELATIONS] = _with_relations(
            adjacency, edges[::-1], y, options, directed, extras
        )
    del edges
    _fill_with_features(x, y, options, noise)

    notes = []
    if found < 0.99 * options.num_edges:
        notes.append(f"The communities had room for {found:,} of {options.num_edges:,} edges.")
    labels = torch.from_numpy(_targets(y, x, options, task, extras))
    splits = stratified_split(labels, split or SplitOptions())
    names = [str(label) for label in range(options.num_classes)]
    return Graph(
        adjacency,
        torch.from_numpy(x),
        labels,
        splits,
        ["y"] if task == "regression" else names,
        schema=schema,
        notes=notes,
        task=task,
        relations=schema.get(RELATIONS, {}).get("names", []),
    ).validated()


def _with_relations(
    adjacency: Adjacency,
    ends: np.ndarray,
    y: np.ndarray,
    options: SyntheticOptions,
    directed: bool,
    rng: np.random.Generator,
) -> tuple[Adjacency, State]:
    count = options.num_edge_types
    codes = rng.integers(count, size=len(ends.T), dtype=np.int8)
    codes[(y[ends[0]] == y[ends[1]]) & (rng.random(len(codes)) < 0.5)] = 0
    types = Types([f"type {code}" for code in range(count)], codes) if count > 1 else None
    kinds = Kinds.of(ends, types, "edge")
    state = fit_relations(kinds, ends, None, directed)
    return replace(adjacency, relations=relation_masks(kinds, ends, len(y), state, [])), state


def _targets(
    y: np.ndarray,
    x: np.ndarray,
    options: SyntheticOptions,
    task: TaskName,
    rng: np.random.Generator,
) -> np.ndarray:
    if task == "regression":
        return (y + rng.normal(0, 0.1, len(y))).astype(np.float32)
    if task == "classes":
        return y
    steps = (np.arange(options.num_classes) - y[:, None]) % options.num_classes
    return (steps <= (x[:, :1] > 0)).astype(np.int8)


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
