"""A weighted sum of trained networks."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from d2gcn_pl.errors import InputError
from d2gcn_pl.nn.block import Block
from d2gcn_pl.nn.direct import DirectNetwork, count_rows
from d2gcn_pl.nn.means import NegativeMeans
from d2gcn_pl.nn.network import Network, Runner
from d2gcn_pl.nn.propagation import Messages, Propagation
from d2gcn_pl.nn.runner import last
from d2gcn_pl.nn.sparse import Rows


class Member(nn.Module):
    """A network with its weight in the sum, and its own mean messages of negatives.

    Its ``means`` have been measured only if it was trained with negatives.
    """

    weight: Tensor

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.model, self.means = network, NegativeMeans(network.mean_widths)
        self.register_buffer("weight", torch.tensor(0.0))

    def add_to(self, total: Tensor, h: Tensor) -> Tensor:
        return total + self.weight * self.model.classify(h)


class Ensemble(DirectNetwork):
    """Runs its members one after another on the same batch, and adds up their outputs."""

    def __init__(self, members: Sequence[Network], out_channels: int) -> None:
        if not members:
            raise InputError("An ensemble has no members until tune has chosen them; run tune.")
        super().__init__(max(each.num_layers for each in members))
        self.members, self.out_channels = nn.ModuleList(map(Member, members)), out_channels
        self.mean_widths = [0] * self.num_layers
        self.uses_edges = any(each.uses_edges for each in members)
        self.uses_edge_weights = any(each.uses_edge_weights for each in members)
        self.uses_negatives = any(each.uses_negatives for each in members)
        self.num_relations = max(each.num_relations for each in members)
        self.labels = next((each.labels for each in members if each.labels is not None), None)

    def states(self, run: Runner) -> Iterator[Tensor]:
        members = cast(list[Member], self.members)
        total = run.map(partial(self._zeros, members[0].weight.device), run.features)
        for member in members:
            h = last(member.model.states(_MemberRunner(run, member)))
            total = run.map(member.add_to, total, h)
        yield total

    def _zeros(self, device: torch.device, x: Rows) -> Tensor:
        return torch.zeros(count_rows(x), self.out_channels, device=device)


class _MemberRunner:
    """Shows a member the batch as it was in training: with or without labels and negatives."""

    def __init__(self, run: Runner, member: Member) -> None:
        self.run, self.means = run, member.means if member.means.measured else None
        self.features = run.features
        self.labels = None if member.model.labels is None else run.labels

    def map(self, step: Callable[..., Tensor], *inputs: Any) -> Tensor:
        return self.run.map(step, *inputs)

    def propagate(self, layer: int, conv: Propagation, inputs: Any, hidden: Any) -> Tensor:
        mean = None if self.means is None else self.means[layer]
        return self.run.propagate(layer, _MemberLayer(conv, mean), inputs, hidden)

    def apply(self, forward: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Tensor:
        return self.run.apply(forward)


class _MemberLayer(Propagation):
    """A layer that subtracts the given ``mean`` for distant negatives, or takes no negatives."""

    def __init__(self, conv: Propagation, mean: Tensor | None) -> None:
        super().__init__(0.0, False)
        self.conv, self.mean = conv, mean
        self.shared_weights, self.is_linear = conv.shared_weights, conv.is_linear

    def messages(self, x: Rows, negatives: bool) -> Messages:
        return self.conv.messages(x, negatives)

    def aggregate(self, messages: Messages, block: Block) -> Tensor:
        own = block.with_negatives(None, None) if self.mean is None else block
        return self.conv.aggregate(messages, own)

    def subtract_mean(self, sums: Tensor, counts: Tensor, mean: Tensor) -> Tensor:
        return sums if self.mean is None else self.conv.subtract_mean(sums, counts, self.mean)
