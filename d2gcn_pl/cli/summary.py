"""Metrics for the terminal."""

_SHOWN = ("acc", "macro_f1", "roc_auc", "loss", "mad", "effective_rank")


def summary(metrics: dict[str, float]) -> list[str]:
    """A line for each split."""
    lines = []
    for split in ("val", "test"):
        shown = [
            f"{key} {metrics[f'{split}/{key}']:.4f}"
            for key in _SHOWN
            if f"{split}/{key}" in metrics
        ]
        if shown:
            lines.append("  ".join([f"{split:4}", *shown]))
    return lines
