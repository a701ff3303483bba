"""What ``tune`` tries: its rivals, recipes that are known to win somewhere, and variations."""

from dataclasses import dataclass, field
from typing import Any, Self

import optuna

from d2gcn_pl.defaults import has_scarce_labels
from d2gcn_pl.graph import Graph
from d2gcn_pl.nn.network import MANY_FEATURES


@dataclass(frozen=True)
class Recipe:
    """A way to train a model.

    Attributes:
        name: unique within a search.
        model: the settings of ``model`` that it changes.
        negatives: whether it uses the run's sampler.
        max_epochs: in place of the trainer's default.
    """

    name: str
    model: dict[str, Any] = field(default_factory=dict)
    negatives: bool = True
    max_epochs: int | None = None

    def control(self) -> Self:
        """The same recipe without negatives, and so without a loss that needs them."""
        model = {key: value for key, value in self.model.items() if key != "contrast"}
        return type(self)(f"{self.name}, without negatives", model, False, self.max_epochs)


DEFAULT = "fit"  # the name of what fit would train
FEATURES_ALONE = Recipe("features alone", {"stack": "mlp"}, negatives=False)
RIVALS = (
    Recipe("majority", {"stack": "majority"}, negatives=False),
    Recipe("label propagation", {"stack": "label_propagation"}, negatives=False),
    Recipe("gradient-boosted trees", {"stack": "trees"}, negatives=False),
    FEATURES_ALONE,
    Recipe("GraphSAGE", {"stack": "sage"}, negatives=False),
)


def _recipe(name: str, stack: str, num_layers: int, max_epochs: int, **model: Any) -> Recipe:
    return Recipe(name, {"stack": stack, "num_layers": num_layers} | model, True, max_epochs)


_NOISY = {"input_dropout": 0.75, "dropout": 0.6, "node_dropout": 0.5, "omega": 0.02}
_WITH_CONSISTENCY = (  # after configs/cora.yaml, citeseer.yaml and pubmed.yaml
    _recipe(
        "far smoothing", "decoupled", 10, 400, alpha=0.15, consistency=4, confidence=8, **_NOISY
    ),
    _recipe(
        *("near smoothing", "decoupled", 8, 400),
        **{"alpha": 0.3, "input_dropout": 0.75, "dropout": 0.5},
        **{"consistency": 1, "confidence": 1, "share_tolerance": 3},
    ),
    _recipe(
        *("cautious smoothing", "decoupled", 8, 300),
        **_NOISY | {"alpha": 0.1, "lr": 0.02, "consistency": 4, "confidence": 15},
    ),
)
_GCN = _recipe("GCN", "plain", 2, 500, dropout=0.5)
_DEEP_RESIDUAL = _recipe("deep residual", "residual", 8, 600, alpha=0.15, dropout=0.4)
_DEEP = _recipe("deep relational", "relational", 8, 1000, lr=0.005, dropout=0.2)
_WIDE = _recipe(
    "wide relational", "relational", 3, 1000, hidden_channels=128, lr=0.003, dropout=0.4
)
_SHALLOW = _recipe("shallow relational", "relational", 2, 600, dropout=0.5, label_inputs=False)
_WITH_LABELS = _recipe("residual with labels", "residual", 4, 600, dropout=0.4, label_inputs=True)
_OWN_FEATURES = _recipe(
    "light smoothing", "residual", 3, 600, hidden_channels=128, alpha=0.5, dropout=0.5
)


def starting_recipes(graph: Graph, full_batch: bool) -> list[Recipe]:
    """The recipes to try after the default, with those likeliest to suit the graph first."""
    if graph.task == "classes" and has_scarce_labels(graph):
        smoothing = _WITH_CONSISTENCY if full_batch else ()
        return [*smoothing, _DEEP_RESIDUAL, _GCN, _SHALLOW, _WIDE]
    if graph.num_features >= MANY_FEATURES:
        return [_OWN_FEATURES, _WIDE, _WITH_LABELS, _GCN, _SHALLOW, _DEEP]
    return [_DEEP, _WIDE, _WITH_LABELS, _SHALLOW, _GCN]


def vary(trial: optuna.Trial, base: Recipe, resolved: dict[str, Any]) -> Recipe:
    """A recipe near ``base``, whose settings took the ``resolved`` values.

    Optuna draws factors and shifts, so what it learns about one base carries over to the next.
    """

    def scaled(name: str, most: float) -> float:
        return _rounded(resolved[name] * trial.suggest_float(name, 1 / most, most, log=True))

    def shifted(name: str) -> float:
        return _rounded(min(max(resolved[name] + trial.suggest_float(name, -0.2, 0.2), 0), 0.85))

    model = {name: shifted(name) for name in ("dropout", "input_dropout")}
    model |= {"lr": scaled("lr", 2.5), "weight_decay": scaled("weight_decay", 4)}
    model["conv_weight_decay"] = scaled("conv_weight_decay", 4)
    model["num_layers"] = max(round(scaled("num_layers", 1.7)), 1)
    model["hidden_channels"] = 8 * max(round(scaled("hidden_channels", 2) / 8), 1)
    if resolved["stack"] in ("residual", "decoupled"):
        model["alpha"] = min(scaled("alpha", 2), 0.9)
    if resolved["consistency"]:
        model["consistency"] = scaled("consistency", 2)
    if base.negatives:
        model["omega"] = scaled("omega", 3)
    model = base.model | model | {"stack": resolved["stack"]}
    return Recipe(
        f"variation {trial.number} of {base.name}", model, base.negatives, base.max_epochs
    )


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
