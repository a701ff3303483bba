"""Networks that are written for PyG: its own models, or a user's."""

from collections.abc import Iterator
from inspect import signature
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from d2gcn_pl.errors import InputError
from d2gcn_pl.nn.activation import dropout
from d2gcn_pl.nn.network import KEPT_PER_LAYER, Network, Runner


class External(Network):
    """Runs a module whose ``forward(x, edge_index)`` gives a row of logits for each node.

    If ``forward`` has an argument ``neg_edge_index``, it gets the negatives.
    """

    def __init__(
        self,
        module: nn.Module,
        digest: str,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        num_layers: int,
    ) -> None:
        super().__init__()
        self.module, self.digest, self.input_dropout = module, digest, 0.0
        self.num_layers = getattr(module, "num_layers", num_layers)
        self.hidden_channels, self.out_channels = hidden_channels, out_channels
        self.uses_negatives = "neg_edge_index" in signature(module.forward).parameters
        self.numbers_nodes = hasattr(module, "num_nodes")  # as PyG's LINKX does
        self.mean_widths = [in_channels] if self.uses_negatives else []
        for layer in module.modules():  # PyG's cached layers would keep the first graph they see
            if getattr(layer, "cached", None) is True:
                layer.cached = False  # type: ignore[assignment]
        if any(map(nn.parameter.is_lazy, module.parameters())):
            self._size_lazy_layers(in_channels)

    def states(self, run: Runner) -> Iterator[Tensor]:
        yield run.apply(self.forward)

    def forward(self, x: Any, edge_index: Tensor, neg_edge_index: Tensor | None = None) -> Tensor:
        x = dropout(x, self.input_dropout if self.training else 0)
        x = x.to(next(self.parameters(), x).dtype)
        negatives = edge_index[:, :0] if neg_edge_index is None else neg_edge_index
        out = self.module(
            x, edge_index, **{"neg_edge_index": negatives} if self.uses_negatives else {}
        )
        if not isinstance(out, Tensor) or out.shape != (len(x), self.out_channels):
            found = list(out.shape) if isinstance(out, Tensor) else f"a {type(out).__name__}"
            raise InputError(
                f"{type(self.module).__name__} returns {found}; it must return logits of shape "
                f"[{len(x)}, {self.out_channels}], so size its last layer by out_channels."
            )
        if self.training and dist.is_available() and dist.is_initialized():
            # DDP waits for a gradient for every parameter, even one that the module left unused.
            out = out + sum(0 * each.sum() for each in self.parameters() if each.requires_grad)
        return out

    def kept_values(self, nodes: int, edges: int) -> int:
        return self.num_layers * self.hidden_channels * (KEPT_PER_LAYER * nodes + edges)

    def auto_input_dropout(self, features: int, labels: int, consistency: bool) -> float:
        return 0.0  # the network is trained as it was written

    @torch.no_grad()
    def _size_lazy_layers(self, in_channels: int) -> None:
        """Lazy layers make their weights in their first pass, and the optimiser needs them."""
        edges = torch.tensor([[0, 1], [1, 0]], device=next(self.parameters()).device)
        self.eval()(torch.ones(3, in_channels, device=edges.device), edges, 2 * edges)
        self.train()
