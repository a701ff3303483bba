"""Networks that are written for PyG: its own models, or a user's."""

from collections.abc import Iterator
from inspect import signature
from typing import Any

import torch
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
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        num_layers: int,
    ) -> None:
        super().__init__()
        self.module = module
        self.num_layers, self.input_dropout = num_layers, 0.0
        self.hidden_channels, self.out_channels = hidden_channels, out_channels
        self.uses_negatives = "neg_edge_index" in signature(module.forward).parameters
        self.mean_widths = [in_channels] if self.uses_negatives else []
        self._try_out(in_channels)

    def states(self, run: Runner) -> Iterator[Tensor]:
        yield run.apply(self.forward)

    def forward(self, x: Any, edge_index: Tensor, neg_edge_index: Tensor | None = None) -> Tensor:
        x = dropout(x, self.input_dropout if self.training else 0)
        x = x.to(next(self.parameters(), x).dtype)
        if not self.uses_negatives:
            return self.module(x, edge_index)
        negatives = edge_index[:, :0] if neg_edge_index is None else neg_edge_index
        return self.module(x, edge_index, neg_edge_index=negatives)

    def kept_values(self, nodes: int, edges: int) -> int:
        return self.num_layers * self.hidden_channels * (KEPT_PER_LAYER * nodes + edges)

    def auto_input_dropout(self, features: int, consistency: bool) -> float:
        return 0.0  # the network is trained as it was written

    @torch.no_grad()
    def _try_out(self, in_channels: int) -> None:
        """One pass on three nodes shows a wrong shape early, and gives lazy layers their sizes."""
        name, pair = type(self.module).__name__, torch.tensor([[0, 1], [1, 0]])
        device = next(self.parameters(), pair).device
        x, edges = torch.ones(3, in_channels, device=device), pair.to(device)
        try:
            out = self.eval()(x, edges, 2 * edges)
        except (TypeError, RuntimeError) as error:
            raise InputError(
                f"{name} fails on forward(x, edge_index) with {in_channels} features ({error}); "
                "give model.network a module that takes these."
            ) from error
        finally:
            self.train()
        if not isinstance(out, Tensor) or out.shape != (3, self.out_channels):
            found = list(out.shape) if isinstance(out, Tensor) else f"a {type(out).__name__}"
            raise InputError(
                f"{name} returns {found} for 3 nodes; it must return logits of shape "
                f"[nodes, {self.out_channels}], so size its last layer by out_channels."
            )
