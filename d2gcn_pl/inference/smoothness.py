"""How far representations have collapsed, in memory linear in the number of nodes."""

from collections.abc import Iterator

import torch
from torch import Tensor

from d2gcn_pl.float64 import float64_device
from d2gcn_pl.ranks import ALONE, Ranks

CHUNK_ROWS = 2**13
_GRID = 2**12  # unit vectors in one cell are as close as float32 cosines can tell


def mad(x: Tensor, ranks: Ranks = ALONE) -> float:
    """Mean average distance (Chen et al. 2020): 0 if all rows point one way, 1 if orthogonal.

    With ``D_ij = 1 − cos(x_i, x_j)``, it is the mean of the non-zero means of each row's non-zero
    entries. A zero row has cosine 0 with every other.

    Args:
        x: ``[N, C]``.
        ranks: if several processes each hold some of the rows.
    """
    device, generator = float64_device(x.device), torch.Generator().manual_seed(0)
    mixers = torch.randint(-(2**63), 2**63 - 1, x.shape[1:], generator=generator).to(device)
    total = torch.zeros(x.shape[1], dtype=torch.float64, device=device)
    hashes = []
    for unit in _unit_chunks(x):
        total += unit.sum(0)
        hashes.append(((unit * _GRID).round_().long() * mixers).sum(1))
    total, own = ranks.total(total), torch.cat(hashes)
    everyones = ranks.concatenate(own).sort().values

    sums = torch.zeros(2, dtype=torch.float64, device=device)
    for unit, cell in zip(_unit_chunks(x), hashes, strict=True):
        is_zero = ~unit.any(1)
        same = torch.searchsorted(everyones, cell, right=True) - torch.searchsorted(everyones, cell)
        others = len(everyones) - same.where(~is_zero, 1)
        distance = len(everyones) - unit @ total - is_zero.double()
        sums += torch.stack([(distance / others)[others > 0].sum(), (others > 0).sum()])
    means, count = ranks.total(sums).tolist()
    return means / max(count, 1)


def effective_rank(x: Tensor, ranks: Ranks = ALONE) -> float:
    """``exp`` of the entropy of the singular values' shares (Roy and Vetterli 2007).

    It runs from 1, for rows on one line, to the number of columns; a zero matrix has 0.
    """
    gram = torch.zeros(x.shape[1], x.shape[1], dtype=torch.float64, device=float64_device(x.device))
    for rows in _float64_chunks(x):
        gram += rows.T @ rows
    singular = torch.linalg.eigvalsh(ranks.total(gram).cpu()).clamp(min=0).sqrt()
    if not singular.any():
        return 0.0
    return float(torch.special.entr(singular / singular.sum()).sum().exp())


def _float64_chunks(x: Tensor) -> Iterator[Tensor]:
    for rows in x.detach().split(CHUNK_ROWS):
        yield rows.to(float64_device(x.device)).double()


def _unit_chunks(x: Tensor) -> Iterator[Tensor]:
    for rows in _float64_chunks(x):
        yield torch.nn.functional.normalize(rows, eps=1e-300)
