"""The interface of a sampler of negatives."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from d2gcn_kernels import Features
from d2gcn_kernels.transfer import send
from d2gcn_pl.errors import require_range
from d2gcn_pl.graph import Adjacency

CHUNK_NODES = 2**15


class Sampler(ABC):
    """Chooses negatives: for each node, a few distinct nodes that are not it or its neighbours.

    A subclass implements :meth:`sample`, and keeps each constructor argument in an attribute of
    the same name, from which checkpoints record it.

    Args:
        max_negatives: a node gets its degree + 1 negatives, but no more than this.
    """

    reads_features = True
    """Whether the draw depends on the rows that it is given."""

    fallbacks: int | Tensor = 0
    """How many nodes of the last draw took a way out, in place of the sampler's own law."""

    def __init__(self, max_negatives: int = 16) -> None:
        require_range("max_negatives", max_negatives, 1, 1024)
        self.max_negatives = max_negatives

    @abstractmethod
    def sample(self, graph: Adjacency, features: Features, nodes: Tensor, seed: int) -> Tensor:
        """The negatives of ``nodes`` (int64 ``[B]``) as ``[B, K]`` node numbers, padded with -1.

        A node's row must be a pure function of the seed and the node, whatever else is in
        ``nodes``: that is what makes threads, ranks and resumed runs agree. The graph and the
        nodes are on the CPU. The features may be on a GPU, and the result may be on either.
        """

    @property
    def capacity(self) -> int:
        """The most negatives that one node can get."""
        return self.max_negatives

    def counts(self, graph: Adjacency, nodes: Tensor) -> Tensor:
        """k for each of ``nodes``: its degree + 1, within the cap and its non-neighbours."""
        degree = graph.degree.index_select(0, nodes)
        return torch.minimum(degree + 1, graph.num_nodes - 1 - degree).clamp(max=self.max_negatives)

    def total(self, graph: Adjacency, nodes: Tensor) -> int | None:
        """How many negatives ``nodes`` get together, if known. A GPU then need not be asked."""
        return None

    def draw(
        self, graph: Adjacency, features: Features, seed: int, nodes: range | None = None
    ) -> Adjacency:
        """The negatives of all nodes, or of a range of them, on the device of the features."""
        device = features.x.device
        nodes = range(graph.num_nodes) if nodes is None else nodes
        lengths = [torch.zeros(1, dtype=torch.int64, device=device)]
        lists = [torch.zeros(0, dtype=torch.int32, device=device)]
        self.fallbacks = 0
        for start in nodes[::CHUNK_NODES]:
            chunk = torch.arange(start, min(start + CHUNK_NODES, nodes.stop))
            padded = self.sample(graph, features, chunk, seed).int()
            drawn, total = padded >= 0, None if padded.is_cpu else self.total(graph, chunk)
            places = drawn.flatten()
            places = places.nonzero_static(size=total) if total else places.nonzero()
            lengths.append(send(drawn.sum(1), device))
            lists.append(send(padded.flatten().index_select(0, places[:, 0]), device))
        return Adjacency(torch.cat(lengths).cumsum(0), torch.cat(lists))
