"""Piecewise linear embeddings of numbers (Gorishniy et al. 2022)."""

import torch
from torch import Tensor, nn

from d2gcn_pl.nn.activation import dropout
from d2gcn_pl.nn.sparse import linear


class Bands(nn.Module):
    """Adds up a learned curve of each feature, which bends at that feature's quantiles.

    A linear layer can only tell more from less. With these, a network finds thresholds as readily
    as a tree does. The curves start flat.
    """

    lows: Tensor
    slopes: Tensor

    def __init__(self, in_channels: int, out_channels: int, bands: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(out_channels, in_channels, bands))
        self.register_buffer("lows", torch.zeros(in_channels, bands))
        self.register_buffer("slopes", torch.zeros(in_channels, bands))

    def fit(self, x: Tensor) -> None:
        """Place the bands by a sample of rows, for each feature that has none yet."""
        knots = x.float().quantile(torch.linspace(0, 1, self.lows.shape[1] + 1), 0).T.to(self.lows)
        widths, is_new = knots.diff(), ~self.slopes.any(1)
        self.lows[is_new] = knots[is_new, :-1]
        self.slopes[is_new] = widths.where(widths > 1e-4, torch.inf).reciprocal()[is_new]

    def forward(self, x: Tensor, p: float = 0) -> Tensor:
        """Dropout at the rate ``p`` comes after the bands, as rescaling ``x`` would move them."""
        filled = ((x[..., None] - self.lows) * self.slopes).clamp(0, 1) - 0.5 * (self.slopes > 0)
        return linear(dropout(filled.flatten(1), p), self.weight.flatten(1))
