"""The baseline that ignores the features."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from d2gcn_pl.errors import require_range
from d2gcn_pl.nn.direct import DirectNetwork
from d2gcn_pl.nn.labels import LabelEncoder
from d2gcn_pl.nn.network import Runner
from d2gcn_pl.nn.propagation import Propagation


class LabelPropagation(DirectNetwork):
    """Spreads the known labels Y over the edges, as in Zhou et al. (2004)::

        F ← (1 − α) Â F + α Y

    Y's last column marks the labelled nodes, so F's says how much label has reached each node. The
    outputs are a fitted multiple of the mean label that has, shrunk where little has, and a bias.
    """

    default_layers = 10
    uses_edge_weights = True

    def __init__(self, out_channels: int, num_layers: int, alpha: float) -> None:
        super().__init__(num_layers)
        require_range("alpha", alpha, 0, 0.99)
        self.alpha, self.spread = alpha, Propagation(0.0, False)
        self.labels = LabelEncoder(out_channels, out_channels + 1).requires_grad_(False)
        nn.init.eye_(self.labels.weight)
        self.slope = nn.Parameter(torch.tensor(1.0))
        self.log_shrinkage = nn.Parameter(torch.tensor(-6.0))
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def states(self, run: Runner) -> Iterator[Tensor]:
        h = known = run.map(self._encode, run.features, run.labels)
        for layer in range(self.num_layers):
            sums = run.propagate(layer, self.spread, h, run.features)
            h = run.map(lambda rows, own: rows.lerp(own, self.alpha), sums, known)
            yield h

    def classify(self, h: Tensor) -> Tensor:
        shrinkage = self.log_shrinkage.clamp(-14, 0).exp()
        return self.slope * h[:, :-1] / (h[:, -1:] + shrinkage) + self.bias

    def _encode(self, _: object, labels: Tensor) -> Tensor:
        assert self.labels is not None
        return self.labels(labels.to(self.bias.dtype))
