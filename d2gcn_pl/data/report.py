"""The description of a graph that ``inspect`` prints."""

from collections import defaultdict
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from d2gcn_pl.features.columns import restore_column
from d2gcn_pl.features.notes import listing
from d2gcn_pl.graph import UNLABELLED, Graph

MAX_LISTED_CLASSES = 20
_EDGES_A_CHUNK = 2**24


def describe(graph: Graph) -> str:
    """Describe what was read, how its columns were encoded, and the graph's size and classes."""
    sections = {
        "Reading": graph.notes,
        "Columns": _aligned(_columns(graph.schema)),
        "Graph": _aligned(_shape(graph)),
        "Classes": _classes(graph),
    }
    return "\n\n".join(
        "\n  ".join([title, *lines]) for title, lines in sections.items() if len(lines)
    )


def _aligned(pairs: list[tuple[str, str]]) -> list[str]:
    width = max((len(name) for name, _ in pairs), default=0)
    return [f"{name:<{width}}  {value}" for name, value in pairs]


def _columns(schema: dict[str, Any]) -> list[tuple[str, str]]:
    pairs = [(role, schema[role]) for role in ("id", "label", "split") if schema.get(role)]
    matrix = schema.get("matrix") or {}
    numbered = [{"name": f"feature {i}"} | spec for i, spec in enumerate(matrix.get("columns", ()))]
    groups = defaultdict(list)
    for state in [*schema.get("columns", ()), *numbered]:
        description, details = restore_column(state).describe()
        groups[description].append(state["name"] + (f" ({', '.join(details)})" if details else ""))
    if "block" in matrix:
        groups["sparse matrix"].append(f"{matrix['width']:,} features")
    return pairs + [(kind, listing(names, 12)) for kind, names in groups.items()]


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
    weighted = "" if adjacency.weight is None else ", weighted"
    return [
        ("nodes", f"{n:,}"),
        ("edges", f"{len(indices) // 2:,}, undirected{weighted}"),
        ("features", f"{graph.num_features:,}, {storage}"),
        (
            "degree",
            f"mean {degree.mean():.1f}, median {np.median(degree):,.0f}, largest {degree.max():,}; "
            f"{np.count_nonzero(degree == 0):,} nodes have no edge",
        ),
        ("components", f"{count:,}; the largest has {largest:,} nodes ({largest / n:.1%})"),
    ]


def _classes(graph: Graph) -> list[str]:
    y, k = graph.y.numpy(), graph.num_classes
    labelled = y[y != UNLABELLED]
    if len(labelled) == 0:
        return ["No node has a label."]
    counts = {"nodes": np.bincount(labelled, minlength=k)}
    counts |= {name: np.bincount(y[at.numpy()], minlength=k) for name, at in graph.splits.items()}
    largest_first = np.argsort(-counts["nodes"], kind="stable")
    rows = [("class", "".join(f"{title:>11}" for title in [*counts, "share"]))]
    for name, chosen in [
        *((graph.class_names[c], np.array([c])) for c in largest_first[:MAX_LISTED_CLASSES]),
        (f"{k - MAX_LISTED_CLASSES:,} others", largest_first[MAX_LISTED_CLASSES:]),
        (f"all {k:,}", largest_first),
    ]:
        if len(chosen):
            cells = "".join(f"{count[chosen].sum():>11,}" for count in counts.values())
            rows.append((name, f"{cells}{counts['nodes'][chosen].sum() / len(labelled):>11.1%}"))
    lines = [*_aligned(rows), f"{len(y) - len(labelled):,} nodes have no label."]
    if untrained := [graph.class_names[c] for c in np.flatnonzero(counts["train"] == 0)]:
        lines.append(f"No training node has the class {listing(untrained)}.")
    return lines + _homophily(graph)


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
