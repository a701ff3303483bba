"""Making one run, with one checkpoint, of several trained networks."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from d2gcn_pl.inference.checkpoint import read_checkpoint, stored_settings
from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.runs.fit import Run
from d2gcn_pl.settings import ModelSettings

_OF_THE_TASK = "loss", "label_smoothing", "class_weights", "monitor", "calibrate"


def combined_run(config: RunConfig, weights: Mapping[Path, float]) -> Run:
    """A run that takes its network from checkpoints, and then calibrates and scores it as usual.

    Args:
        config: the graph, the folder and the settings of the task.
        weights: each checkpoint's weight in the sum of the outputs.
    """
    checkpoints = [read_checkpoint(path) for path in weights]
    members = [stored_settings(each) for each in checkpoints]
    plain = [
        {name: value for name, value in vars(each).items() if not isinstance(value, dict | list)}
        for each in members
    ]
    kept = {name: getattr(config.model, name) for name in _OF_THE_TASK}
    run = Run(replace(config, model=ModelSettings(stack="ensemble", members=plain, **kept)))

    def adopt(ensemble: Any, *_: Any) -> None:
        for member, stored, weight in zip(
            ensemble.members, checkpoints, weights.values(), strict=True
        ):
            state = {k: v for k, v in stored["state_dict"].items() if not k.startswith("fitted.")}
            member.load_state_dict(state | {"weight": member.weight.new_tensor(weight)})

    run.fit_network = adopt
    return run
