"""What ``tune`` tries: its rivals, recipes that are known to win somewhere, and variations."""

from dataclasses import dataclass, field, replace
from importlib.resources import files
from typing import Any, Self

import optuna
import yaml

from d2gcn_pl.defaults import has_scarce_labels
from d2gcn_pl.graph import Graph
from d2gcn_pl.nn.network import MANY_FEATURES
from d2gcn_pl.noise import has_noise


@dataclass(frozen=True)
class Recipe:
    """A way to train a model.

    Attributes:
        name: unique within a search.
        model: the settings of ``model`` that it changes.
        negatives: whether it uses the run's sampler.
        max_epochs: in place of the trainer's default.
        edges: whether it is trained and scored with the graph's edges.
    """

    name: str
    model: dict[str, Any] = field(default_factory=dict)
    negatives: bool = True
    max_epochs: int | None = None
    edges: bool = True

    def control(self) -> Self:
        """The same recipe without negatives, and so without a loss that needs them."""
        model = {key: value for key, value in self.model.items() if key != "contrast"}
        return type(self)(f"{self.name}, without negatives", model, False, self.max_epochs)

    def without_edges(self) -> Self:
        """That control, with no edges either."""
        control = self.control()
        model = {key: value for key, value in control.model.items() if key != "num_relations"}
        return replace(control, name=f"{self.name}, without edges", model=model, edges=False)


DEFAULT = "fit"  # the name of what fit would train
RIVALS = (
    Recipe("majority", {"stack": "majority"}, negatives=False),
    Recipe("label propagation", {"stack": "label_propagation"}, negatives=False),
    Recipe("gradient-boosted trees", {"stack": "trees"}, negatives=False),
    Recipe("features alone", {"stack": "mlp"}, negatives=False),
    Recipe("GraphSAGE", {"stack": "sage"}, negatives=False),
)


def starting_recipes(graph: Graph, full_batch: bool) -> list[Recipe]:
    """The recipes to try after the default, with those likeliest to suit the graph first."""
    listed = yaml.safe_load(files(__package__).joinpath("recipes.yaml").read_bytes())
    kind = "many features" if graph.num_features >= MANY_FEATURES else "few features"
    if graph.task == "classes" and has_scarce_labels(graph):
        kind = "scarce labels"
    recipes = [Recipe(name, **listed["recipes"][name]) for name in listed["order"][kind]]
    if has_noise(graph):  # its tests may have missed a subtle signal
        recipes.insert(1, Recipe("everything on the edges", {"ignore_noise": False}))
    return [each for each in recipes if full_batch or "consistency" not in each.model]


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
