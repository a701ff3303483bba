"""Moving a network's weights to one with other features, outputs or relations."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from d2gcn_pl.runs.warm_start.earlier import Weights
from d2gcn_pl.settings import ModelSettings


@dataclass(frozen=True)
class Match:
    """Where each feature, output or relation was in the earlier model.

    Attributes:
        places: for each new one, the earlier one of the same name, or -1.
        before: how many the earlier model had.
    """

    places: Tensor
    before: int

    @classmethod
    def of(cls, new: Sequence[str], old: Sequence[str], stale: Collection[str] = ()) -> Self:
        known = {name: at for at, name in enumerate(old) if name not in stale}
        places = range(len(new)) if new == old and not stale else (known.get(n, -1) for n in new)
        return cls(torch.tensor(list(places), dtype=torch.long), len(old))

    @property
    def found(self) -> int:
        return int((self.places >= 0).sum())

    def take(self, values: Tensor, otherwise: Tensor | float) -> Tensor:
        """Rearrange the last dimension of ``values``."""
        return values[..., self.places].where(self.places >= 0, otherwise)


def moved_weights(
    old: Weights, new: Weights, settings: ModelSettings, matches: dict[str, Match], softmax: bool
) -> Weights:
    """Those of the ``old`` weights that the ``new`` have a place for, in their new shapes.

    A new feature, label or relation gets zeros. Under a ``softmax``, a new class gets the mean of
    the other classes' weights, so that it is never the likeliest. So does a new feature in a
    vector, such as the scales of a normalisation.

    Args:
        old: the earlier network's ``state_dict``.
        new: that of a new network.
        settings: the new network's.
        matches: for ``in_channels``, ``out_channels`` and ``num_relations``.
        softmax: whether the outputs compete.
    """
    moved = {key: old[key].to(new[key].dtype) for key in new if key in old}
    for size, match in matches.items():
        if match.places.tolist() == list(range(match.before)):
            continue
        for key, (axis, step) in _axes(settings, size, new).items():
            if key not in moved:
                continue
            values, fresh = moved.pop(key).movedim(axis, -1), new[key].movedim(axis, -1)
            count = step * match.before
            if values.shape[-1] - count != fresh.shape[-1] - step * len(match.places):
                continue
            if size == "num_relations":
                main = _relations(values.unflatten(-1, (-1, step)).mT, match).mT
            elif match.found:  # with several heads, each has a block of all the outputs
                blocks = values[..., :count].unflatten(-1, (step, -1))
                makes_logits = size == "out_channels" and softmax and axis == 0
                is_mean = makes_logits or (size == "in_channels" and values.dim() == 1)
                main = match.take(blocks, blocks.mean(-1, keepdim=True) if is_mean else 0)
            else:
                continue
            moved[key] = torch.cat([main.flatten(-2), values[..., count:]], -1).movedim(-1, axis)
    return {key: values for key, values in moved.items() if values.shape == new[key].shape}


def _relations(weights: Tensor, match: Match) -> Tensor:
    """If no name is left, the new relations share out what all neighbours weighed together."""
    count = len(match.places)
    return match.take(weights, 0 if match.found else weights.sum(-1, keepdim=True) / count)


def _axes(settings: ModelSettings, size: str, weights: Weights) -> dict[str, tuple[int, int]]:
    """The axis of each weight that grows with the setting ``size``, and by how much a unit.

    They are found by building a network that is one larger, which works for a user's network too.
    """
    with torch.random.fork_rng([]):
        larger = replace(settings, **{size: getattr(settings, size) + 1}).build_network()
    return {
        key: (axis, grown - length)
        for key, values in larger.state_dict().items()
        for axis, (grown, length) in enumerate(zip(values.shape, weights[key].shape, strict=True))
        if grown != length
    }
