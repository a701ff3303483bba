"""A sweep's results as Markdown tables."""

import re

from d2gcn_pl.search.comparison import CHOSEN_BY, Estimate, Panels, Result, best
from d2gcn_pl.search.grid import Labels, Sweep

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|\b_|_\b")


def tables(sweep: Sweep, panels: Panels) -> str:
    """A table for each panel, with a row a cell."""
    legend = "Mean ± standard deviation over seeds."
    if sweep.control:
        legend += (
            f" Δ is the difference from the control ({_describe(sweep.control)}), paired by seed, "
            "with its 95% interval."
        )
    parts = [f"# {_escape(sweep.name)}", legend]
    axes = [axis for axis in sweep.axes if axis != sweep.split_by]
    metrics = list(dict.fromkeys([CHOSEN_BY, *sweep.metrics]))
    paired = sweep.metrics if sweep.control else []
    for title, results in panels.items():
        rows = [_row(result, axes, metrics, paired) for result in results]
        lines = [[_escape(name) for name, _ in rows[0]], ["---"] * len(rows[0])]
        lines += [[text for _, text in row] for row in rows]
        parts += [f"## {_escape(title)}"] if title else []
        parts.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
        if chosen := best(results):
            labels = {axis: chosen.labels[axis] for axis in axes}
            parts.append(f"Best by validation accuracy: {_describe(labels)}.")
    return "\n\n".join(parts) + "\n"


def _row(
    result: Result, axes: list[str], metrics: list[str], paired: list[str]
) -> list[tuple[str, str]]:
    """Each column's name and text."""
    done = len(result.figures)
    row = [(axis, _escape(result.labels[axis])) for axis in axes]
    row.append(("seeds", str(done) if done == result.seeds else f"{done} of {result.seeds}"))
    for metric in metrics:
        row.append((metric, _spread(result.estimate(metric))))
        if metric in paired:
            is_control = result.control is result
            row.append(("Δ", "control" if is_control else _interval(result.difference(metric))))
    return row


def _spread(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    return f"{estimate.mean:.3f}" + (f" ± {estimate.deviation:.3f}" if estimate.size > 1 else "")


def _interval(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    low, high = estimate.mean - estimate.margin, estimate.mean + estimate.margin
    return f"{estimate.mean:+.3f}" + (f" ({low:+.3f}, {high:+.3f})" if estimate.size > 1 else "")


def _describe(labels: Labels) -> str:
    return _escape(", ".join(f"{axis} = {label}" for axis, label in labels.items()))


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
