"""Optimisers and learning-rate schedules."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.cli import instantiate_class
from torch.optim.lr_scheduler import LambdaLR, OneCycleLR, ReduceLROnPlateau

from d2gcn_pl.errors import InputError
from d2gcn_pl.settings import ModelSettings


def configure(
    parameters: dict[str, list[Any]],
    settings: ModelSettings,
    custom: dict[str, Any],
    trainer: Trainer,
) -> Any:
    """What ``configure_optimizers`` returns.

    Args:
        parameters: in named groups.
        settings: the resolved settings.
        custom: may name an ``optimizer`` and an ``lr_scheduler`` by ``class_path`` and
            ``init_args``. Each takes the place of the settings' own.
        trainer: the trainer.
    """
    groups = [{"name": name, "params": each} for name, each in parameters.items()]
    if "optimizer" in custom:
        optimizer = _instantiate(groups, custom, "optimizer")
    else:
        # Lightning cannot clip the gradients of a fused optimiser under mixed precision.
        optimizer = _optimizer(groups, settings, fused=not trainer.gradient_clip_val)
    if "lr_scheduler" not in custom:
        schedule = _Schedule(settings.scheduler, settings.warmup_epochs, trainer.max_epochs or -1)
        return [optimizer], [_EpochScheduler(optimizer, lambda epoch: schedule.factor(epoch))]
    scheduler = _instantiate(optimizer, custom, "lr_scheduler")
    config = {"scheduler": scheduler}
    if isinstance(scheduler, ReduceLROnPlateau):
        config["monitor"] = getattr(scheduler, "monitor", "val/loss")
        config["frequency"] = trainer.check_val_every_n_epoch or 1
    elif isinstance(scheduler, OneCycleLR):
        config["interval"] = "step"
    return [optimizer], [config]


def _optimizer(groups: list[Any], settings: ModelSettings, fused: bool) -> torch.optim.Optimizer:
    decays = {"layers": settings.conv_weight_decay, "omega": 0.0, "other": settings.weight_decay}
    groups = [group | {"weight_decay": decays[group["name"]]} for group in groups]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, settings.lr, momentum=0.9)
    kind = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[settings.optimizer]
    return kind(groups, settings.lr, fused=fused)


def _instantiate(first: Any, custom: dict[str, Any], key: str) -> Any:
    try:
        return instantiate_class(first, custom[key])
    except (TypeError, ValueError) as error:
        raise InputError(f"The {key} cannot be built ({error}); correct --{key}.") from error


@dataclass(frozen=True)
class _Schedule:
    kind: str
    warmup_epochs: int
    max_epochs: int

    def __post_init__(self) -> None:
        if self.kind != "constant" and self.max_epochs < 0:
            raise InputError(f"The {self.kind} schedule needs an end; set trainer.max_epochs.")

    def factor(self, epoch: int) -> float:
        """The share of the learning rate that is in force during ``epoch``."""
        if epoch < self.warmup_epochs:
            return (epoch + 1) / (self.warmup_epochs + 1)
        done = (epoch - self.warmup_epochs) / max(self.max_epochs - self.warmup_epochs, 1)
        factors = {"constant": 1, "cosine": (1 + math.cos(math.pi * done)) / 2, "linear": 1 - done}
        return factors[self.kind]


class _EpochScheduler(LambdaLR):
    """A checkpoint leaves a plain function out, so a run that is made longer stretches it."""

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for group in self.optimizer.param_groups:
            group["lr"] = group["initial_lr"] * self.lr_lambdas[0](self.last_epoch)
