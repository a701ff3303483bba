"""The layer and the stack, in plain ``torch.nn``."""

from d2gcn_pl.nn.conv import D2GCNConv
from d2gcn_pl.nn.stack import D2GCN

__all__ = ["D2GCN", "D2GCNConv"]
