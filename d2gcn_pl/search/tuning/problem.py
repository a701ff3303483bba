"""What all the trials of one search share."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import yaml

from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph
from d2gcn_pl.nn import STACKS, is_direct
from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.search.combine import OF_THE_TASK
from d2gcn_pl.search.tuning.recipes import DEFAULT, Recipe, starting_recipes
from d2gcn_pl.settings import LOWER_IS_BETTER, ModelSettings
from d2gcn_pl.tasks import TASKS
from d2gcn_pl.tasks.task import Task

FEW_NODES = 100  # of validation, below which they cannot tell good models apart
_NODES_PER_VARIATION = 10
_MINI_BATCH_LAYERS = 3


@dataclass(frozen=True)
class Problem:
    """The user's settings and graph, as plain data that workers are sent.

    Attributes:
        folder: where the trials go.
        settings: as a config file holds them, with only the model's that every trial keeps.
        fingerprint: the graph's.
        monitor: the validation metric that ranks the trials.
        validation_nodes: their number.
        default: what ``fit`` would train with the user's settings.
        recipes: what is tried next.
    """

    folder: Path
    settings: dict[str, Any]
    fingerprint: int
    monitor: str
    validation_nodes: int
    default: Recipe
    recipes: list[Recipe]

    @classmethod
    def of(cls, config: RunConfig, graph: Graph, folder: Path) -> Self:
        if graph.task == "embeddings":
            raise InputError("tune compares models by their predictions; use fit for embeddings.")
        if not len(graph.splits["train"]) or not len(graph.splits["val"]):
            raise InputError(
                "tune needs labelled training nodes, and validation nodes to compare models on; "
                "label some, set --data.split.val 0.2, or use fit."
            )
        parsed, usual = config.parsed.model.as_dict(), vars(ModelSettings())
        usual |= {"num_layers": None, "dropout": None}
        parsed["consistency"] = config.model.consistency  # as an older config is migrated
        given = {
            f.name: parsed[f.name] for f in fields(ModelSettings) if parsed[f.name] != usual[f.name]
        }
        kept = {name: given.pop(name) for name in OF_THE_TASK if name in given}
        if given.get("label_inputs") is False:
            kept["label_inputs"] = False
        settings, has_sampler = config.plain() | {"model": kept}, bool(config.data["negatives"])
        recipes = starting_recipes(graph, config.data["batch_size"] is None)
        return cls(
            folder,
            settings,
            graph.fingerprint,
            prepared_task(config.model, graph)[1],
            len(graph.splits["val"]),
            Recipe(DEFAULT, given, has_sampler),
            [replace(each, negatives=has_sampler) for each in recipes],
        )

    @property
    def seed(self) -> int:
        return int(self.settings["seed_everything"])

    @property
    def sign(self) -> int:
        """The factor that makes higher values of the monitor better."""
        return -1 if self.monitor in LOWER_IS_BETTER else 1

    @property
    def most_variations(self) -> int:
        """Each variation is one more chance to fit the validation nodes' noise."""
        count = self.validation_nodes
        return 0 if count < FEW_NODES else count // _NODES_PER_VARIATION

    def config_of(self, recipe: Recipe, seed: int, further: dict[str, Any]) -> RunConfig:
        """The run that trains ``recipe``, with ``further`` settings by their dotted keys."""
        data, trainer = dict(self.settings["data"]), dict(self.settings["trainer"])
        model = recipe.model | self.settings["model"]
        if not recipe.negatives:
            data |= {"negatives": None, "per_layer": False}
        if trainer["max_epochs"] is None:
            trainer["max_epochs"] = recipe.max_epochs
        stack, is_default = model.get("stack") or "residual", recipe.name.split(",")[0] == DEFAULT
        if data["batch_size"] is not None and not is_default and not is_direct(stack):
            usual = STACKS[stack].default_layers
            model["num_layers"] = self._sampled_layers(model.get("num_layers", usual))
        own = {"model": model, "data": data, "trainer": trainer, "seed_everything": seed}
        quiet = {"trainer.logger": False, "trainer.enable_progress_bar": False}
        text = yaml.safe_dump(self.settings | own)
        return RunConfig.from_settings({"config": text} | quiet | further)

    def _sampled_layers(self, wanted: int) -> int:
        """As many as the fan-outs list, or else no more than a batch or the user's model spans."""
        for name in ("num_neighbors", "num_negatives"):
            if isinstance(fanouts := self.settings["data"][name], list):
                return len(fanouts)
        return min(wanted, self.default.model.get("num_layers", _MINI_BATCH_LAYERS))


def prepared_task(model: ModelSettings, graph: Graph) -> tuple[Task, str]:
    """The task that scores the trials' outputs, and the metric that ranks them."""
    model = replace(model, monitor=None) if model.monitor == "last" else model
    task = TASKS[graph.task](model.sized_for(graph))
    return task, task.prepare(graph)
