"""Layers and networks, in plain ``torch.nn``."""

from d2gcn_pl.nn.conv import D2GCNConv
from d2gcn_pl.nn.direct import DirectNetwork
from d2gcn_pl.nn.ensemble import Ensemble
from d2gcn_pl.nn.gat import GAT
from d2gcn_pl.nn.label_propagation import LabelPropagation
from d2gcn_pl.nn.majority import Majority
from d2gcn_pl.nn.mlp import MLP
from d2gcn_pl.nn.network import Network
from d2gcn_pl.nn.relational import Relational
from d2gcn_pl.nn.sage import SAGE
from d2gcn_pl.nn.stack import D2GCN, VARIANTS
from d2gcn_pl.nn.trees import Trees

__all__ = ["D2GCN", "STACKS", "D2GCNConv"]

STACKS: dict[str, type[Network]] = {
    **dict.fromkeys(VARIANTS, D2GCN),
    "relational": Relational,
    "mlp": MLP,
    "sage": SAGE,
    "gat": GAT,
    "trees": Trees,
    "label_propagation": LabelPropagation,
    "majority": Majority,
    "ensemble": Ensemble,
}
"""The choices of ``model.stack``. A constructor gets the settings that it has arguments for."""


def is_direct(stack: object) -> bool:
    """Whether a value of ``model.stack`` names a network that is fitted without epochs."""
    return stack is not None and issubclass(STACKS[str(stack)], DirectNetwork)
