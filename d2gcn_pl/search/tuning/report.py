"""``report.html``: one file, with no script and no outside request."""

from importlib.resources import files
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import jinja2

from d2gcn_pl import __version__
from d2gcn_pl.atomic import write_text
from d2gcn_pl.search.tuning.journal import Entry, ranked
from d2gcn_pl.search.tuning.problem import FEW_NODES
from d2gcn_pl.search.tuning.result import Effect, Result

_MOST_CLASSES = 40  # in the confusion matrix
_Z = 1.96  # for an interval of 95%
_NOT_SCORES = "mad", "effective_rank"


def findings(result: Result) -> dict[str, str]:
    """What the edges and the negatives added on the validation nodes, as a sentence each."""
    effects = {"edges": result.edges, "negatives": result.negatives}
    return {subject: _sentence(subject, effect, result) for subject, effect in effects.items()}


def _sentence(subject: str, effect: Effect | None, result: Result) -> str:
    if effect is None:
        return f"What the {subject} add was not measured."
    (value, error), problem, seeds = effect.difference, result.problem, len(effect.trials)
    verdict = "made no clear difference"
    if any(each.status == "out of time" for each in effect.controls):
        verdict = "cannot be judged, as time ran out for the control"
    elif abs(value) > _Z * error:
        verdict = "helped" if problem.sign * value > 0 else "hurt"
    is_cut = any(each.status == "out of time" for each in effect.trials)
    return (
        f"The {subject} {verdict}: val/{problem.monitor} {value:+.4f} ± {_Z * error:.4f}, for "
        f"{effect.trials[0].recipe.name!r} with and without them, over {seeds} "
        f"seed{'s' * (seeds > 1)}.{' That recipe was not trained to its end.' * is_cut}"
    )


def write_report(result: Result, seconds: float, path: Path) -> None:
    from d2gcn_pl.search.tuning import charts  # whose libraries are slow to import

    module, metrics = result.run.module, result.metrics
    names = [key.removeprefix("val/") for key in metrics if key.startswith("val/")]
    names = [name for name in names if "/" not in name and name not in _NOT_SCORES]
    tested = module.evaluations.get("test")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        result=result,
        version=__version__,
        source=Path(result.problem.settings["data"]["graph"] or "your graph").name,
        graph=result.run.data.graph,
        minutes=seconds / 60,
        has_few_nodes=result.problem.validation_nodes < FEW_NODES,
        findings=findings(result),
        metric_names=list(dict.fromkeys([result.problem.monitor, *names])),
        leaderboard=[_row(runs, result) for runs in ranked(result.entries)],
        failures=[each for each in result.entries if each.status == "failed"],
        classes=module.class_names,
        scores=tested and tested.scores,
        most_classes=_MOST_CLASSES,
        test_charts=list(charts.of_test(result)),
        search_charts=list(charts.of_search(result)),
    )
    write_text(path, page)


def _row(runs: list[Entry], result: Result) -> dict[str, Any]:
    """A recipe's line of the leaderboard."""
    first, scores = runs[0], [result.problem.sign * each.score for each in runs]
    shares = [weight for entry, weight in result.winners if entry in runs]
    return {
        "name": first.recipe.name,
        "is_rival": first.role in ("rival", "control"),
        "settings": {name: first.resolved[name] for name in ("stack", *first.recipe.model)},
        "mean": fmean(scores),
        "deviation": stdev(scores) if len(runs) > 1 else None,
        "loss": fmean(each.loss for each in runs),
        "trials": [each.number for each in runs],
        "seconds": fmean(each.seconds for each in runs),
        "endings": sorted({each.status for each in runs} - {"finished"}),
        "share": sum(shares) / sum(weight for _, weight in result.winners),
    }
