"""A sweep's results as a plot: one row of charts for each metric, and a column for each panel."""

import math
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from d2gcn_pl.atomic import replacing
from d2gcn_pl.search.comparison import Estimate, Panels, Result
from d2gcn_pl.search.grid import Sweep

_MARKERS = "os^vDPX"
_MISSING = Estimate(math.nan, math.nan, 0)


@rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False})
def write_plot(sweep: Sweep, panels: Panels, path: Path) -> None:
    """Plot each setting's mean, with error bars of one standard deviation.

    The last axis that the sweep compares runs along x. Splits and seeds are pooled.
    """
    x_axis = sweep.table_axes[-1] if sweep.table_axes else ""
    ticks = sweep.axes.get(x_axis, [""])
    is_numeric = all(tick.lstrip("-")[:1].isdigit() for tick in ticks)
    width, height = 1.5 + 3.5 * len(panels), 0.8 + 2.6 * len(sweep.metrics)
    figure = Figure((width, height), min(90, 8000 / max(width, height)), layout="constrained")
    grid = figure.subplots(len(sweep.metrics), len(panels), sharex=True, squeeze=False)
    for metric, row in zip(sweep.metrics, grid, strict=True):
        row[0].set_ylabel(metric)
        for axes, results in zip(row, panels.values(), strict=True):
            _draw_lines(axes, results, metric, sweep.table_axes[:-1], is_numeric)
    slant = {"rotation": 30, "ha": "right"} if len("".join(ticks)) > 24 else {}
    for title, top, bottom in zip(panels, grid[0], grid[-1], strict=True):
        top.set_title(title)
        bottom.set_xticks(range(len(ticks)), ticks, **slant)
        bottom.set_xlabel(x_axis)
    handles, names = grid[0, 0].get_legend_handles_labels()
    if len(names) > 1:
        columns = 2 * len(panels)
        figure.legend(handles, names, loc="outside upper center", ncols=columns, frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch)


def _draw_lines(
    axes: Axes, results: list[Result], metric: str, line_axes: list[str], connect: bool
) -> None:
    """Draw a series of points for each combination of options on ``line_axes``."""
    lines: dict[tuple[str, ...], list[Estimate]] = {}
    for result in results:
        line = lines.setdefault(tuple(result.labels[axis] for axis in line_axes), [])
        line.append(result.estimate(metric) or _MISSING)
    for number, (labels, estimates) in enumerate(lines.items()):
        shift = 0.3 * ((number + 0.5) / len(lines) - 0.5)  # so that bars do not hide each other
        axes.errorbar(
            [place + shift for place in range(len(estimates))],
            [estimate.mean for estimate in estimates],
            [estimate.deviation for estimate in estimates],
            fmt=_MARKERS[number % len(_MARKERS)] + "-" * connect,
            label=", ".join(labels),
            markersize=4,
            elinewidth=0.8,
        )
    axes.grid(axis="y", alpha=0.3)
