"""What the networks share that are fitted in one go, without epochs."""

from typing import Any, NoReturn

from d2gcn_pl.errors import InputError
from d2gcn_pl.nn.network import Network
from d2gcn_pl.nn.sparse import Rows, SparseMatrix


class DirectNetwork(Network):
    """A network that :mod:`d2gcn_pl.training.direct` fits. It is used like any other afterwards."""

    default_dropout = 0.0
    uses_negatives = False

    def __init__(self, num_layers: int) -> None:
        super().__init__()
        self.num_layers, self.mean_widths, self.input_dropout = num_layers, [], 0.0

    def forward(self, *inputs: Any) -> NoReturn:
        raise InputError(
            f"{type(self).__name__} cannot be called on tensors; predict with d2gcn_pl.load."
        )

    def kept_values(self, nodes: int, edges: int) -> int:
        return 0

    def parameter_groups(self) -> NoReturn:
        raise InputError(
            f"{type(self).__name__} is not trained in epochs; make it with fit or tune, and not "
            "with a trainer or from a checkpoint."
        )


def count_rows(x: Rows) -> int:
    return x.pattern.height if isinstance(x, SparseMatrix) else len(x)
