"""A network of your own: --model.network examples.own_network.Repelling"""

from torch import Tensor, nn
from torch_geometric.nn import SAGEConv


class Repelling(nn.Module):
    """GraphSAGE that also subtracts messages from negatives. Without that argument it gets none."""

    def __init__(self, in_channels: int, hidden_channels: int, out_channels: int) -> None:
        super().__init__()
        self.near = SAGEConv(in_channels, hidden_channels)
        self.far = SAGEConv(in_channels, hidden_channels, root_weight=False, bias=False)
        self.out = SAGEConv(hidden_channels, out_channels)
        self.dropout = nn.Dropout(0.5)

    def forward(self, x: Tensor, edge_index: Tensor, neg_edge_index: Tensor) -> Tensor:
        hidden = self.near(x, edge_index) - 0.1 * self.far(x, neg_edge_index)
        return self.out(self.dropout(hidden.relu()), edge_index)
