"""A sweep's results as Markdown tables."""

import re
from collections import Counter

from d2gcn_pl.search.comparison import Estimate, Panels, Result, best, selection_metric
from d2gcn_pl.search.grid import Labels, Sweep

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|\b_|_\b")
_METRIC_NAMES = {
    "acc": "accuracy",
    "average_precision": "average precision",
    "macro_f1": "macro-F1",
    "micro_f1": "micro-F1",
    "roc_auc": "ROC-AUC",
    "r2": "R²",
    "mae": "MAE",
    "rmse": "RMSE",
}


def tables(sweep: Sweep, panels: Panels) -> str:
    """Return a Markdown document with a table for each panel, and a row for each setting."""
    parts = [f"# {_escape(sweep.name)}", _legend(sweep)]
    for title, results in panels.items():
        metric = selection_metric(results)
        rows = [_row(sweep, result, metric) for result in results]
        lines = [[_escape(name) for name, _ in rows[0]], ["---"] * len(rows[0])]
        lines += [[text for _, text in row] for row in rows]
        parts += [f"## {_escape(title)}"] if title else []
        parts.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
        if sweep.table_axes and (conclusion := _conclusion(sweep, results, metric)):
            parts.append(conclusion)
    return "\n\n".join(parts) + "\n"


def _legend(sweep: Sweep) -> str:
    repeats, pairs = (
        ("splits and seeds", "split and seed") if sweep.split_axes else ("seeds", "seed")
    )
    legend = f"Mean ± standard deviation over {repeats}."
    if sweep.control:
        legend += (
            f" Δ is the difference from the control ({_describe(sweep.control)}), paired by "
            f"{pairs}, with its 95% interval."
        )
        if sweep.split_axes:
            legend += " With several splits, the interval is over the splits' mean differences."
    return legend


def _conclusion(sweep: Sweep, results: list[Result], metric: str) -> str | None:
    """Name the best setting of a table, and say how it was chosen."""
    lacks_validation = any(
        metrics and metric not in metrics
        for result in results
        for metrics in result.trials.values()
    )
    chosen = best(results, metric)
    if chosen is None:
        if lacks_validation and not any(result.values(metric) for result in results):
            return "No best setting is named, because these trials have no validation data."
        return None
    name = metric.removeprefix("val/")
    labels = {axis: chosen.labels[axis] for axis in sweep.table_axes}
    text = f"Best by validation {_METRIC_NAMES.get(name, name)}: {_describe(labels)}."
    if any(result.monitored_metric != metric for result in results if any(result.trials.values())):
        text += " The rows monitor different metrics, so all are compared on this one."
    if lacks_validation:
        text += " Rows without validation data are not considered."
    return text


def _row(sweep: Sweep, result: Result, selected_by: str) -> list[tuple[str, str]]:
    """Return the heading and the text of each column."""
    row = [(axis, _escape(result.labels[axis])) for axis in sweep.table_axes]
    row.append(_trial_count(sweep, result))
    for metric in dict.fromkeys([selected_by, *sweep.metrics]):
        row.append((metric, _mean_and_deviation(result.estimate(metric))))
        if sweep.control and metric in sweep.metrics:
            is_control = result.control is result
            row.append(("Δ", "control" if is_control else _interval(result.difference(metric))))
    return row


def _trial_count(sweep: Sweep, result: Result) -> tuple[str, str]:
    """Return the heading and the text of the column that counts the finished trials."""
    finished, planned = sum(map(bool, result.trials.values())), len(result.trials)
    count = str(planned) if finished == planned else f"{finished} of {planned}"
    if not sweep.split_axes:
        return "seeds", count
    seeds = Counter(repeat.split for repeat in result.trials).values()
    each = str(max(seeds)) if min(seeds) == max(seeds) else f"{min(seeds)} to {max(seeds)}"
    return "trials (splits × seeds)", f"{count} ({len(seeds)} × {each})"


def _mean_and_deviation(estimate: Estimate | None) -> str:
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
