"""The description of a graph that ``inspect`` prints."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from d2gcn_pl.features.columns import restore_column
from d2gcn_pl.features.notes import listing
from d2gcn_pl.graph import UNLABELLED, Graph

MAX_LISTED_CLASSES = 20
_EDGES_A_CHUNK = 2**24


def describe(graph: Graph) -> str:
    """Describe what was read, how its columns were encoded, and the graph's size and labels."""
    title, lines = {
        "classes": ("Classes", _classes),
        "multilabel": ("Labels", _labels),
        "regression": ("Target", _target),
        "embeddings": ("Labels", _labels),
    }[graph.task]
    sections = {
        "Reading": graph.notes,
        "Columns": _aligned(_columns(graph.schema)),
        "Edge columns": _aligned(_by_encoder(graph.schema.get("edge_columns", ()))),
        "Graph": _aligned(_shape(graph)),
        "Relations": _aligned(_relations(graph)),
        title: lines(graph) if graph.labelled.any() else ["No node has a label."],
    }
    return "\n\n".join("\n  ".join([title, *body]) for title, body in sections.items() if body)


def _aligned(pairs: list[tuple[str, str]]) -> list[str]:
    width = max((len(name) for name, _ in pairs), default=0)
    return [f"{name:<{width}}  {value}" for name, value in pairs]


def _columns(schema: dict[str, Any]) -> list[tuple[str, str]]:
    pairs = [(role, schema[role]) for role in ("id", "label", "split") if schema.get(role)]
    matrix = schema.get("matrix") or {}
    numbered = [{"name": f"feature {i}"} | spec for i, spec in enumerate(matrix.get("columns", ()))]
    pairs += _by_encoder([*schema.get("columns", ()), *numbered])
    return pairs + (
        [("sparse matrix", f"{matrix['width']:,} features")] if "block" in matrix else []
    )


def _by_encoder(states: Iterable[dict[str, Any]]) -> list[tuple[str, str]]:
    groups = defaultdict(list)
    for state in states:
        description, details = restore_column(state).describe()
        groups[description].append(state["name"] + (f" ({', '.join(details)})" if details else ""))
    return [(kind, listing(names, 12)) for kind, names in groups.items()]


def _shape(graph: Graph) -> list[tuple[str, str]]:
    adjacency, n = graph.adjacency, graph.num_nodes
    degree, indices = adjacency.degree.numpy(), adjacency.indices.numpy()
    links = adjacency.to_scipy(np.broadcast_to(1.0, len(indices)))
    # On an undirected graph, strong components are the same as weak ones but need no transpose.
    count, component = connected_components(links, connection="strong")
    largest = np.bincount(component).max()
    storage = "dense"
    if graph.x.is_sparse_csr:
        storage = f"sparse, {len(graph.x.values()) / (n * graph.num_features):.2%} not zero"
    direction = "directed" if graph.directed else "undirected"
    weighted = "" if adjacency.weight is None else ", weighted"
    return [
        ("nodes", f"{n:,}"),
        ("edges", f"{len(indices) // 2:,}, {direction}{weighted}"),
        ("features", f"{graph.num_features:,}, {storage}"),
        (
            "degree",
            f"mean {degree.mean():.1f}, median {np.median(degree):,.0f}, largest {degree.max():,}; "
            f"{np.count_nonzero(degree == 0):,} nodes have no edge",
        ),
        ("components", f"{count:,}; the largest has {largest:,} nodes ({largest / n:.1%})"),
    ]


def _relations(graph: Graph) -> list[tuple[str, str]]:
    if graph.adjacency.relations is None:
        return []
    masks = graph.adjacency.relations.numpy().view(np.uint16)
    return [
        (name, f"{np.count_nonzero(masks & (1 << bit)):,} neighbours")
        for bit, name in enumerate(graph.relations)
    ]


def _parts(graph: Graph) -> dict[str, np.ndarray]:
    """The labels of all labelled nodes, and of each split."""
    parts = [("nodes", graph.labelled), *graph.splits.items()]
    return {name: graph.y[nodes].numpy() for name, nodes in parts}


def _unlabelled(graph: Graph) -> list[str]:
    targets = graph.target_nodes
    others = 0 if targets is None else int((~targets).sum())
    line = f"{int((~graph.labelled).sum()) - others:,} nodes have no label."
    return [line + (f" Another {others:,} are of types that are not predicted." if others else "")]


def _classes(graph: Graph) -> list[str]:
    k = graph.num_classes
    counts = {name: np.bincount(y, minlength=k) for name, y in _parts(graph).items()}
    return [*_counts_table(graph, "class", counts), *_homophily(graph)]


def _labels(graph: Graph) -> list[str]:
    return _counts_table(graph, "label", {name: y.sum(0) for name, y in _parts(graph).items()})


def _counts_table(graph: Graph, noun: str, counts: dict[str, np.ndarray]) -> list[str]:
    k, labelled = graph.num_classes, int(graph.labelled.sum())
    largest_first = np.argsort(-counts["nodes"], kind="stable")
    rows = [(noun, "".join(f"{title:>11}" for title in [*counts, "share"]))]
    for name, chosen in [
        *((graph.class_names[c], np.array([c])) for c in largest_first[:MAX_LISTED_CLASSES]),
        (f"{k - MAX_LISTED_CLASSES:,} others", largest_first[MAX_LISTED_CLASSES:]),
        (f"all {k:,}", largest_first),
    ]:
        if len(chosen):
            cells = "".join(f"{count[chosen].sum():>11,}" for count in counts.values())
            rows.append((name, f"{cells}{counts['nodes'][chosen].sum() / labelled:>11.1%}"))
    lines = [*_aligned(rows), *_unlabelled(graph)]
    if untrained := [graph.class_names[c] for c in np.flatnonzero(counts["train"] == 0)]:
        lines.append(f"No training node has the {noun} {listing(untrained)}.")
    return lines


def _target(graph: Graph) -> list[str]:
    statistics: dict[str, Any] = {
        "mean": np.mean,
        "deviation": np.std,
        "least": np.min,
        "greatest": np.max,
    }
    rows = [(graph.class_names[0], "".join(f"{title:>12}" for title in ["count", *statistics]))]
    for name, y in _parts(graph).items():
        cells = [f"{of(y.astype(np.float64)):>12.5g}" for of in statistics.values() if len(y)]
        rows.append((name, f"{len(y):>12,}{''.join(cells)}"))
    return [*_aligned(rows), *_unlabelled(graph)]


def _homophily(graph: Graph) -> list[str]:
    """Report the fraction of edges within a class, and the fraction that random edges give."""
    y, indptr = graph.y.numpy(), graph.adjacency.indptr.numpy()
    same, ends = 0, np.zeros(graph.num_classes, np.int64)
    for start in range(0, indptr[-1], _EDGES_A_CHUNK):
        stop = start + _EDGES_A_CHUNK
        own = np.repeat(y, np.diff(indptr.clip(start, stop)))
        other = y[graph.adjacency.indices[start:stop].numpy()]
        both = (own != UNLABELLED) & (other != UNLABELLED)
        same += int(np.count_nonzero(both & (own == other)))
        ends += np.bincount(own[both], minlength=graph.num_classes)
    if not (total := ends.sum()):
        return []
    return [
        f"Homophily: {same / total:.1%} of the edges between labelled nodes are within a class "
        f"({np.square(ends / total).sum():.1%} by chance)."
    ]
