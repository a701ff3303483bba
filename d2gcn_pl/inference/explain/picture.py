"""A picture of each explained node: its surroundings, beside its reasons as bars."""

import math
import threading
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from d2gcn_pl.atomic import replacing
from d2gcn_pl.data.reasons import PICTURE_CREATOR
from d2gcn_pl.graph import Graph
from d2gcn_pl.inference.explain.reasons import NEARBY, NEIGHBOUR, Explanation, Row, id_of
from d2gcn_pl.inference.explain.surroundings import neighbours

MAX_PANELS = 20
_MAX_BARS, _MAX_PATHS, _MAX_OTHER_NEIGHBOURS = 18, 10, 24
_FOR, _AGAINST, _NEUTRAL = "#0072b2", "#d55e00", "#bbbbbb"
_METADATA: dict[str, Row] = {
    "png": {"Software": PICTURE_CREATOR},
    "svg": {"Creator": PICTURE_CREATOR, "Date": None},
}
# An SVG's text stays text, so the viewer's fonts draw any script. A dollar sign starts no formula.
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
}
_drawing = threading.Lock()  # Matplotlib's settings are shared by all threads


def write_picture(path: Path, graph: Graph, explanations: list[Explanation], unit: str) -> None:
    """Draw the first ``MAX_PANELS`` explanations as PNG or SVG. ``unit`` is that of the effects."""
    with _drawing, rc_context(_STYLE), warnings.catch_warnings(), replacing(path) as scratch:
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = draw(graph, explanations[:MAX_PANELS], unit)
        kind = path.suffix[1:].lower()
        figure.savefig(scratch, format=kind, metadata=_METADATA[kind])


def draw(graph: Graph, explanations: list[Explanation], unit: str) -> Figure:
    figure = Figure((12, 4.5 * len(explanations)), layout="constrained")
    panels = np.ravel(figure.subfigures(len(explanations)))  # type: ignore[arg-type]
    for panel, each in zip(panels, explanations, strict=True):
        node, label = _short(id_of(graph, each.node), 40), _short(each.label, 40)
        panel.suptitle(f"Node {node}: {label} ({each.prediction:.4g})", fontsize=12)
        left, right = panel.subplots(1, 2)
        strongest = sorted(each.reasons, key=lambda row: -abs(row["effect"]))
        others = [row for row in strongest if row["kind"] == NEIGHBOUR]
        _draw_surroundings(left, graph, each, others[:_MAX_PATHS])
        _draw_bars(right, sorted(strongest[:_MAX_BARS], key=lambda row: row["rank"]), unit)
    return figure


def _draw_surroundings(axes: Axes, graph: Graph, found: Explanation, reasons: list[Row]) -> None:
    """Rings by distance, with the paths to the neighbours that mattered, and some other edges."""
    centre, adjacent = found.node, neighbours(graph.adjacency, found.node)
    paths = [found.paths[row["reason"]] for row in reasons]
    places = _places(centre, paths, adjacent[:_MAX_OTHER_NEIGHBOURS].tolist())
    for node, place in places.items():
        near = neighbours(graph.adjacency, node).numpy()
        for other in np.intersect1d(near[near > node], list(places)):
            axes.plot(*np.c_[place, places[other]], color="#dddddd", linewidth=0.7, zorder=0)
    x, y = np.array(list(places.values())).T
    axes.scatter(x, y, 25, _NEUTRAL)
    largest = max((abs(row["effect"]) for row in reasons), default=1)
    for row, path in zip(reasons, paths, strict=True):
        weight, points = abs(row["effect"]) / largest, np.array([places[node] for node in path])
        axes.plot(*points.T, color=_colour(row), linewidth=0.7 + 2 * weight, alpha=0.7, zorder=1)
        axes.scatter(points[-1, 0], points[-1, 1], 50 + 250 * weight, _colour(row), zorder=2)
    axes.scatter(0, 0, 200, "black", zorder=3)
    box = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
    for node in {node for path in [[centre], *paths] for node in path}:
        name = _short(id_of(graph, node), 18)
        axes.annotate(
            name, tuple(places[node]), (0, 11), "data", "offset points", ha="center", bbox=box
        )
    drawn = np.isin(adjacent.numpy(), list(places)).sum()
    axes.set_title(f"{drawn} of {len(adjacent):,} direct neighbours are drawn", fontsize=9)
    axes.margins(0.15)
    axes.set_axis_off()


def _places(centre: int, paths: list[list[int]], others: list[int]) -> dict[int, np.ndarray]:
    """Give each branch a direction of its own, and spread the other neighbours between them."""
    on_paths = {node for path in paths for node in path}
    ends = sorted(p for p in paths if not any(q[: len(p)] == p and q != p for q in paths))
    others = [node for node in others if node not in on_paths]
    spokes = [(at / len(ends), path) for at, path in enumerate(ends)]
    spokes += [((at + 0.5) / len(others), [centre, node]) for at, node in enumerate(others)]
    places = {centre: np.zeros(2)}
    for at, (_, path) in enumerate(sorted(spokes)):
        angle = 0.4 + 2 * math.pi * at / len(spokes)
        for hops, node in enumerate(path):
            places.setdefault(node, hops**0.7 * np.array([math.cos(angle), math.sin(angle)]))
    return places


def _draw_bars(axes: Axes, reasons: list[Row], unit: str) -> None:
    places = range(len(reasons))
    axes.barh(places, [row["effect"] for row in reasons], color=list(map(_colour, reasons)) or None)
    axes.set_yticks(places, list(map(_caption, reasons)))
    axes.invert_yaxis()
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel(f"Effect on the {unit}: blue is for, orange against")
    axes.spines[["top", "right", "left"]].set_visible(False)


def _caption(row: Row) -> str:
    start = {NEARBY: "neighbours' ", NEIGHBOUR: "node "}.get(row["kind"], "")
    return (
        start
        + _short(row["reason"], 48)
        + (f" ({_short(row['value'], 24)})" if row["value"] else "")
    )


def _colour(row: Row) -> str:
    return _FOR if row["effect"] > 0 else _AGAINST


def _short(text: str, most: int) -> str:
    """One line without control characters, which XML forbids."""
    text = "".join(c if c >= " " and c not in "\ufffe\uffff" else " " for c in text)
    return text if len(text) <= most else text[: most - 1] + "…"
