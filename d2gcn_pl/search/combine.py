"""Making one run, with one checkpoint, of networks that are trained already."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from d2gcn_pl.inference.checkpoint import load_weights, read_checkpoint, stored_settings
from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.runs.fit import Run
from d2gcn_pl.settings import ModelSettings

OF_THE_TASK = "loss", "label_smoothing", "class_weights", "monitor", "calibrate", "out_channels"


class CombinedRun(Run):
    """A run that takes its network from checkpoints, and then calibrates and scores it as usual.

    It replaces whatever model its folder holds.

    Args:
        config: the graph, the folder and the settings of the task. With one checkpoint, also the
            model's settings, and that network is then taken as it is.
        weights: each checkpoint's weight in the sum of the outputs.
    """

    def __init__(self, config: RunConfig, weights: Mapping[Path, float]) -> None:
        self._parts = [(read_checkpoint(path), weight) for path, weight in weights.items()]
        if len(weights) > 1:
            members = [_scalars(stored_settings(checkpoint)) for checkpoint, _ in self._parts]
            kept = {name: getattr(config.model, name) for name in OF_THE_TASK}
            config = replace(config, model=ModelSettings(stack="ensemble", members=members, **kept))
        super().__init__(config)
        self._is_direct, self.fit_network = True, self._adopt

    def _read_folder(self) -> None:
        self.folder.metrics.unlink(missing_ok=True)  # so that they never describe another model

    def _adopt(self, network: Any, *_: Any) -> None:
        if len(self._parts) == 1:
            load_weights(self.module, self._parts[0][0])
            return
        for member, (stored, weight) in zip(network.members, self._parts, strict=True):
            state = {k: v for k, v in stored["state_dict"].items() if not k.startswith("fitted.")}
            member.load_state_dict(state | {"weight": member.weight.new_tensor(weight)})


def _scalars(settings: ModelSettings) -> dict[str, Any]:
    return {k: value for k, value in vars(settings).items() if not isinstance(value, dict | list)}
