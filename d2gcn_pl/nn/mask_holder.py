"""Where PyG's explainers leave their edge mask for one of our layers."""

from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing


class MaskHolder(MessagePassing):
    """A child of the layer that passes no messages.

    PyG gives its masks only to instances of ``MessagePassing``. Our layers are none, as that class
    takes seconds to import and generates code for each subclass, which this one skips.
    """

    explain: bool | None = None
    flow, node_dim = "source_to_target", 0

    def __init__(self) -> None:
        nn.Module.__init__(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        nn.Module.__setstate__(self, state)

    def forward(self, edge_index: Tensor) -> Tensor | None:
        """The factor on each edge's message, while an explainer is at work."""
        if not self.explain:
            return None
        return self.explain_message(torch.ones(edge_index.shape[1], device=edge_index.device), None)
