"""Metrics for the terminal."""

from d2gcn_pl.training.module import D2GCNModule

_SHOWN = (
    *("acc", "r2", "mae", "rmse", "average_precision", "micro_f1", "macro_f1", "roc_auc"),
    *("ece", "loss", "mad", "effective_rank"),
)


def summary(metrics: dict[str, float], module: D2GCNModule) -> list[str]:
    """Lines for each split, with the monitored metric first, a rare class and test intervals."""
    keys = list(dict.fromkeys([module.monitor, *_SHOWN]))
    if module.state.task == "classes":
        keys.remove("micro_f1")  # which is the accuracy
    lines = []
    for split in ("val", "test"):
        known = {key: metrics[name] for key in keys if (name := f"{split}/{key}") in metrics}
        if known:
            lines.append(f"{split:4}  {_listed(known)}")
        if known and (rare := module.predictor.task.rare_class) is not None:
            own = {key: metrics[f"{split}/rare_{key}"] for key in ("precision", "recall", "f1")}
            lines.append(f"      rare class {module.class_names[rare]!r}: {_listed(own)}")
    scores = [key for key in keys if key != "loss" and f"test/{key}_low" in metrics]
    if scores:
        ends = (
            f"{key} {metrics[f'test/{key}_low']:.3f} to {metrics[f'test/{key}_high']:.3f}"
            for key in scores
        )
        lines.append(f"      95% intervals: {'  '.join(ends)}")
    return lines


def _listed(metrics: dict[str, float]) -> str:
    return "  ".join(f"{key} {value:.4f}" for key, value in metrics.items())
