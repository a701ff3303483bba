"""PyG's ``GCN`` as its users train it. Of ours, this takes only the repair that PyG needs.

As a script, ``peer.py ROOT EPOCHS LAYERS WIDTH`` trains on Cora and prints the test accuracy.
"""

import sys

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import GAT, GCN, GraphSAGE
from torch_geometric.transforms import NormalizeFeatures
from torch_geometric.utils import to_torch_csr_tensor

from d2gcn_pl.private import repair_pyg_layers

repair_pyg_layers()


class Loop:
    """Dropout 0.5 and Adam at 0.01 with weight decay 5e-4, on the whole graph.

    Args:
        data: ``x``, ``edge_index``, ``y``, and the nodes ``train``, ``val`` and ``test``.
        tuned: the loop at its best: features left sparse if they are, a sparse adjacency that is
            normalised once, and a fused optimiser. Otherwise, dense features and ``edge_index``.
    """

    def __init__(self, data: Data, layers: int, width: int, tuned: bool) -> None:
        self.data = data
        self.inputs = data.x.to_dense(), data.edge_index
        if tuned:
            self.inputs = data.x, to_torch_csr_tensor(data.edge_index, size=len(data.y))
        classes = int(data.y.max()) + 1
        self.model = GCN(data.x.shape[1], width, layers, classes, dropout=0.5, cached=tuned)
        self.model.to(data.y.device)
        self.optimizer = torch.optim.Adam(
            self.model.parameters(), lr=0.01, weight_decay=5e-4, fused=tuned
        )

    def epoch(self) -> Tensor:
        """Take a step, and return the logits to validate."""
        self.optimizer.zero_grad()
        logits, train = self.model.train()(*self.inputs), self.data.train
        torch.nn.functional.cross_entropy(logits[train], self.data.y[train]).backward()
        self.optimizer.step()
        return self.logits()

    @torch.no_grad()
    def logits(self) -> Tensor:
        return self.model.eval()(*self.inputs)

    def accuracy(self, logits: Tensor, nodes: Tensor) -> float:
        return float((logits[nodes].argmax(1) == self.data.y[nodes]).float().mean())

    def fit(self, epochs: int, patience: int) -> tuple[Tensor, int]:
        """The logits of the first epoch with the best validation accuracy, and its number."""
        best, best_epoch, kept = -1.0, 0, torch.empty(0)
        for epoch in range(epochs):
            logits = self.epoch()
            if (score := self.accuracy(logits, self.data.val)) > best:
                best, best_epoch, kept = score, epoch, logits
            elif epoch - best_epoch >= patience:
                break
        return kept, best_epoch


class BaselineLoop(Loop):
    """The same loop for PyG's 2-layer ``GraphSAGE`` or ``GAT``, of width 64 with 8 heads.

    Args:
        data: as for :class:`Loop`.
        stack: ``sage`` or ``gat``.
        sparse: pass the edges as a sparse matrix, with which GraphSAGE copies no row for each edge.
    """

    def __init__(self, data: Data, stack: str, sparse: bool) -> None:
        self.data = data
        edges = to_torch_csr_tensor(data.edge_index, size=len(data.y))
        self.inputs = data.x.to_dense(), edges if sparse else data.edge_index
        sizes = data.x.shape[1], 64, 2, int(data.y.max()) + 1
        if stack == "sage":
            self.model = GraphSAGE(*sizes, dropout=0.5)
        else:
            self.model = GAT(*sizes, dropout=0.5, heads=8)
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=0.01, weight_decay=5e-4)


def cora(root: str) -> Data:
    data = Planetoid(root, "Cora", transform=NormalizeFeatures())[0]
    return data.update({"train": data.train_mask, "val": data.val_mask, "test": data.test_mask})


if __name__ == "__main__":
    torch.manual_seed(0)
    epochs, layers, width = map(int, sys.argv[2:])
    loop = Loop(cora(sys.argv[1]), layers, width, tuned=False)
    print(loop.accuracy(loop.fit(epochs, patience=epochs)[0], loop.data.test))
