"""Finding the inputs that matter most with Captum, without taking every one away in turn."""

from collections.abc import Callable

import torch
from captum.attr import FeatureAblation, Saliency
from torch import Tensor

Measure = Callable[[Tensor], Tensor]
"""A number, from gates that are 1 for an input that is kept and 0 for one that is removed."""

_MEASURED_A_REASON = 4  # of each sign
_FIRST_GROUPS = 24
_HALVINGS = 10


def slopes(measure: Measure, size: int) -> Tensor | None:
    """The gradient by all gates, which estimates every effect in one pass, if there is one."""
    saliency = Saliency(lambda gates: (measure(gates[0]) + 0 * gates.sum())[None])
    found = saliency.attribute(torch.ones(1, size, requires_grad=True), abs=False)[0]
    return found if found.any() else None


def strongest(
    measure: Measure, size: int, estimates: Tensor | None, count: int
) -> dict[int, float]:
    """How far removal lowers ``measure``, for the gates that should have the largest effects.

    Args:
        measure: takes ``size`` gates.
        size: the number of gates.
        estimates: of each one's effect. Without them, the first gates are closed one by one and the
            others in groups, and the groups with the largest effects are halved again and again.
        count: how many effects of each sign are wanted.
    """
    gates, wanted = torch.arange(size), _MEASURED_A_REASON * count
    if estimates is not None:
        gates = estimates.argsort(stable=True).roll(wanted)[: 2 * wanted]
        return dict(zip(gates.tolist(), _ablate(measure, size, list(gates[:, None])), strict=True))
    found: dict[int, float] = {}
    groups: list[tuple[float, Tensor]] = []
    parts = [*gates[:wanted, None], *gates[wanted:].tensor_split(max(_FIRST_GROUPS, wanted))]
    for _ in range(_HALVINGS + 1):
        parts = [part for part in parts if len(part)]
        for part, effect in zip(parts, _ablate(measure, size, parts), strict=True):
            if len(part) == 1:
                found[int(part)] = effect
            elif effect:
                groups.append((abs(effect), part))
        groups.sort(key=lambda group: -group[0])
        parts = [half for _, group in groups[:count] for half in group.tensor_split(2)]
        del groups[:count]
    return found


def _ablate(measure: Measure, size: int, parts: list[Tensor]) -> list[float]:
    """How far ``measure`` falls when each part of the gates is closed."""
    if not parts:
        return []
    owners = torch.full([size], len(parts))
    for number, part in enumerate(parts):
        owners[part] = number

    def forward(kept: Tensor) -> Tensor:
        return measure(torch.cat([kept[0], kept.new_ones(1)])[owners])[None]

    return FeatureAblation(forward).attribute(torch.ones(1, len(parts)))[0].tolist()
