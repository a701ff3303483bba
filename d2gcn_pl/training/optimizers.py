"""Optimisers and learning-rate schedules by name."""

import math
from typing import Literal

import torch
from torch import nn

from d2gcn_pl.graph import Graph
from d2gcn_pl.nn import D2GCN
from d2gcn_pl.nn.stack import MANY_FEATURES

OptimizerName = Literal["adam", "adamw", "sgd"]
Schedule = Literal["constant", "cosine", "linear"]


def build_optimizer(
    model: D2GCN,
    name: OptimizerName,
    lr: float,
    weight_decay: float,
    conv_weight_decay: float,
    fused: bool,
) -> torch.optim.Optimizer:
    """The graph layers have their own weight decay, and ω has none."""
    groups: dict[float, list[nn.Parameter]] = {}
    for key, parameter in model.named_parameters():
        decay = conv_weight_decay if key.startswith("convs.") else weight_decay
        groups.setdefault(0.0 if key.endswith(".omega") else decay, []).append(parameter)
    params = [{"params": group, "weight_decay": decay} for decay, group in groups.items()]
    if name == "sgd":
        return torch.optim.SGD(params, lr, momentum=0.9)
    return {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[name](params, lr, fused=fused)


def can_overfit(graph: Graph) -> bool:
    """Many labels on few features underfit, and there any decay stops the layers from learning."""
    return graph.num_features >= MANY_FEATURES or len(graph.splits["train"]) <= 1000


def lr_factor(schedule: Schedule, warmup_epochs: int, max_epochs: int, epoch: int) -> float:
    """The share of the learning rate in force during ``epoch``."""
    if epoch < warmup_epochs:
        return (epoch + 1) / (warmup_epochs + 1)
    done = (epoch - warmup_epochs) / max(max_epochs - warmup_epochs, 1)
    factors = {"constant": 1, "cosine": (1 + math.cos(math.pi * done)) / 2, "linear": 1 - done}
    return factors[schedule]
