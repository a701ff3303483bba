"""Choosing the winner: one trial, or a weighted sum of several trials' outputs.

This is the greedy selection of Caruana et al. (2004). It goes by the loss, which is far less noisy
than an accuracy, and it is averaged over resamples of the validation nodes.
"""

from collections.abc import Callable, Collection, Mapping

import torch
from torch import Tensor

from d2gcn_pl.search.tuning.problem import FEW_NODES
from d2gcn_pl.search.tuning.validation import Validation
from d2gcn_pl.tasks.calibration import MIN_FOR_TEMPERATURE

MOST_MEMBERS = 8
_CANDIDATES, _BAGS, _ROUNDS = 24, 12, 10
_LEAST_WEIGHT = 0.04
_MOST_VALUES = 2**16  # of one model's outputs; more nodes than that allows are sampled
_SCALES = 2 ** torch.linspace(-4, 4, 49)


def choose(
    outputs: Mapping[int, Tensor],
    validation: Validation,
    usual: Collection[int],
    rivals: Collection[int] = (),
) -> dict[int, float]:
    """The winning trials, and the factor on each one's outputs.

    Args:
        outputs: each trial's, by its number.
        validation: what they are judged on.
        usual: the trials of the default. With few nodes, only a clearly better one displaces them.
        rivals: trials that stay candidates however they rank, as they make other mistakes.
    """
    generator, y = torch.Generator().manual_seed(0), validation.y
    most = max(_MOST_VALUES // next(iter(outputs.values())).shape[1], 2000)
    rows = torch.randperm(len(y), generator=generator)[:most]

    def losses(stacked: Tensor) -> Tensor:
        """``[models, rows]``, from ``[models, rows, outputs]``."""
        return torch.stack([validation.task.losses(each, y[rows]) for each in stacked]).float()

    scales = dict.fromkeys(outputs, 1.0)
    if len(y) >= MIN_FOR_TEMPERATURE:  # so that a model is not judged by how bold it is
        for number, own in outputs.items():
            scales[number] = float(
                _SCALES[losses(_SCALES[:, None, None] * own[rows]).mean(1).argmin()]
            )
    alone = {n: losses((scales[n] * own[rows])[None])[0] for n, own in outputs.items()}
    pool = sorted(outputs, key=lambda number: float(alone[number].mean()))
    if len(y) < FEW_NODES and usual:
        standard = torch.stack([alone[number] for number in usual]).mean(0)
        pool = [n for n in pool if _is_clearly_lower(alone[n], standard)] or [
            n for n in pool if n in usual
        ]
    pool = [number for at, number in enumerate(pool) if at < _CANDIDATES or number in rivals]
    scaled = torch.stack([scales[number] * outputs[number][rows] for number in pool])
    single = torch.stack([alone[number] for number in pool])

    weights, gain = _bagged(scaled, single, losses, generator)
    kept = [
        at
        for at in weights.argsort(descending=True, stable=True)[:MOST_MEMBERS].tolist()
        if weights[at] >= _LEAST_WEIGHT
    ]
    ensemble = {
        pool[at]: float(weights[at] / weights[kept].sum()) * scales[pool[at]] for at in kept
    }
    best = max(pool, key=lambda number: validation.sign * validation.metric(outputs[number]))
    # The best metric of many is partly luck, so it takes two standard errors to overrule the loss.
    chosen = ensemble if gain > 0 and len(ensemble) > 1 else {pool[0]: 1.0}
    gap = validation.difference([(outputs[best], summed(outputs, chosen))])
    return {best: 1.0} if validation.sign * gap.value > 2 * gap.error else chosen


def _bagged(
    outputs: Tensor, single: Tensor, losses: Callable[[Tensor], Tensor], generator: torch.Generator
) -> tuple[Tensor, float]:
    """Each model's mean share of the greedy picks, and their gain on the nodes left out.

    That gain is over the best single model. ``single`` holds each model's loss on each node.
    """
    models, nodes = single.shape
    weights, gain = torch.zeros(models), 0.0
    for _ in range(_BAGS):
        counts = (
            torch.randint(nodes, [nodes], generator=generator).bincount(minlength=nodes).float()
        )
        picks = [int((single @ counts).argmin())]
        for size in range(2, _ROUNDS + 1):
            picks.append(int((losses((outputs[picks].sum(0) + outputs) / size) @ counts).argmin()))
        weights += torch.tensor(picks).bincount(minlength=models) / (_BAGS * _ROUNDS)
        gain += float(
            (single[picks[0]] - losses(outputs[picks].mean(0, keepdim=True))[0])[counts == 0].sum()
        )
    return weights, gain


def summed(outputs: Mapping[int, Tensor], weights: Mapping[int, float]) -> Tensor:
    return torch.stack([weight * outputs[number] for number, weight in weights.items()]).sum(0)


def _is_clearly_lower(losses: Tensor, others: Tensor) -> bool:
    """By three standard errors, since many models are held against the same few nodes."""
    gains = others - losses
    return len(gains) > 1 and bool(gains.mean() > 3 * gains.std() / len(gains) ** 0.5)
