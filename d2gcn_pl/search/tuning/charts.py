"""The report's charts, as coordinates for its template to draw."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sklearn.metrics import precision_recall_curve, roc_curve

from d2gcn_pl.search.tuning.result import Result

_MOST_POINTS, _MOST_LINES = 400, 8


@dataclass(frozen=True)
class Chart:
    """Points and ticks lie between 0 and 1 on each axis.

    Attributes:
        title: what it shows.
        labels: of the x and y axes.
        series: each one's points, by its name.
        ticks: for each axis, places and their text.
        dots: whether the points are not joined.
        diagonal: whether the line y = x is drawn.
    """

    title: str
    labels: tuple[str, str]
    series: dict[str, list[list[float]]]
    ticks: list[list[tuple[float, str]]]
    dots: bool
    diagonal: bool


def chart(
    title: str,
    labels: tuple[str, str],
    series: Mapping[str, tuple[ArrayLike, ArrayLike]],
    dots: bool = False,
    diagonal: bool = False,
) -> Chart:
    points = {name: np.column_stack(pair) for name, pair in series.items()}
    for name, own in points.items():
        points[name] = own[np.linspace(0, len(own) - 1, min(len(own), _MOST_POINTS)).astype(int)]
    every, locator = np.concatenate(list(points.values())), MaxNLocator(5, steps=[1, 2, 5, 10])
    axes = [every] * 2 if diagonal else every.T
    ticks = [locator.tick_values(*locator.nonsingular(each.min(), each.max())) for each in axes]
    low, span = np.array([[each[0], each[-1] - each[0]] for each in ticks]).T
    return Chart(
        title,
        labels,
        {name: ((own - low) / span).round(4).tolist() for name, own in points.items()},
        [[((at - each[0]) / (each[-1] - each[0]), f"{at:g}") for at in each] for each in ticks],
        dots,
        diagonal,
    )


def of_test(result: Result) -> Iterator[Chart]:
    """How the winner did on the test nodes."""
    if not (found := result.tested):
        return
    module, y = result.run.module, found["y"].numpy()
    if "predictions" in found:
        pairs = {"": (y, found["predictions"].numpy())}
        yield chart("Predictions", ("label", "prediction"), pairs, dots=True, diagonal=True)
        return
    names, probabilities = module.class_names, found["probabilities"].numpy()
    truth = y > 0 if y.ndim == 2 else y[:, None] == np.arange(len(names))
    counts = truth.sum(0)
    shown = [at for at in np.argsort(-counts, kind="stable") if 0 < counts[at] < len(y)]
    shown = shown[-1:] if len(names) == 2 and y.ndim == 1 else shown
    which = f", for the {_MOST_LINES} commonest" if len(shown) > _MOST_LINES else ""
    if cases := {names[at]: (truth[:, at], probabilities[:, at]) for at in shown[:_MOST_LINES]}:
        curves = {name: precision_recall_curve(*case)[1::-1] for name, case in cases.items()}
        yield chart(f"Precision and recall{which}", ("recall", "precision"), curves)
        curves = {name: roc_curve(*case)[:2] for name, case in cases.items()}
        labels = "false positive rate", "true positive rate"
        yield chart(f"ROC{which}", labels, curves, diagonal=True)
    if (curve := module.evaluations["test"].scores.reliability) is not None:
        bins = {"": (curve.probability.numpy(), curve.frequency.numpy())}
        labels = "probability", "share that came true"
        yield chart("Calibration", labels, bins, dots=True, diagonal=True)


def of_search(result: Result) -> Iterator[Chart]:
    """How the trials, and the winner's members, did on the validation nodes."""
    problem, trained = result.problem, [each for each in result.entries if each.has_model]
    by_role = {
        role: np.array([(e.number, problem.sign * e.score) for e in trained if e.role == role]).T
        for role in dict.fromkeys(each.role for each in trained)
    }
    trials = {str(role): (x, y) for role, (x, y) in by_role.items()}
    yield chart("Every trial", ("trial", problem.monitor), trials, dots=True)
    curves = {f"trial {e.number}": np.array(e.curve).T for e, _ in result.winners if e.curve}
    if members := {name: (x, y) for name, (x, y) in curves.items()}:
        yield chart("The winner's training", ("epoch", problem.monitor), members)
