"""The figures of a finished evaluation, for metrics.json and for the terminal."""

from d2gcn_pl.training.module import D2GCNModule

_SHOWN = ("acc", "macro_f1", "roc_auc", "loss", "mad", "effective_rank")


def figures_of(model: D2GCNModule) -> dict[str, float]:
    """What the model last measured on each split, per-class figures included."""
    return model.figures | {
        f"{split}/{key}": value
        for split, scores in model.scores.items()
        for key, value in scores.by_class(model.class_names).items()
    }


def summary(figures: dict[str, float]) -> list[str]:
    """A line for each split."""
    lines = []
    for split in ("val", "test"):
        shown = [
            f"{key} {figures[f'{split}/{key}']:.4f}"
            for key in _SHOWN
            if f"{split}/{key}" in figures
        ]
        if shown:
            lines.append("  ".join([f"{split:4}", *shown]))
    return lines
