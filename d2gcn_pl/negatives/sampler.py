"""The interface of a sampler of negatives."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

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
    def is_local(self) -> bool:
        """Whether negatives come from a node's surroundings, and :meth:`sample_local` applies.

        Otherwise they come from the whole graph, and evaluation uses their mean message.
        """
        return False

    def sample_local(
        self, graph: Adjacency, features: Features, nodes: Tensor, keys: Tensor, seed: int
    ) -> tuple[Tensor, Tensor]:
        """Evaluation's negatives, which must depend on nothing but each node's surroundings.

        ``keys`` (int64 ``[B]``) stand for the nodes in the random streams, because a node's number
        changes when other nodes come and go.

        Returns:
            The negatives, as :meth:`sample` gives them, and how many more each node would have
            drawn from the rest of the graph.
        """
        raise NotImplementedError

    def wanted(self, degree: Tensor) -> Tensor:
        """How many negatives nodes of these degrees get, in a graph that has enough."""
        return (degree + 1).clamp(max=self.max_negatives)

    @property
    def capacity(self) -> int:
        """The most negatives that one node can get."""
        return self.max_negatives

    def counts(self, graph: Adjacency, nodes: Tensor) -> Tensor:
        """k for each of ``nodes``: its degree + 1, within the cap and its non-neighbours."""
        degree = graph.degree.index_select(0, nodes)
        return torch.minimum(self.wanted(degree), graph.num_nodes - 1 - degree)

    def total(self, graph: Adjacency, nodes: Tensor) -> int | None:
        """How many negatives ``nodes`` get together, if known. A GPU then need not be asked."""
        return None

    def draw(
        self, graph: Adjacency, features: Features, seed: int, nodes: range | None = None
    ) -> Adjacency:
        """The negatives of all nodes, or of a range of them, on the device of the features."""
        nodes = range(graph.num_nodes) if nodes is None else nodes
        self.fallbacks = 0
        lists = _Lists(features.x.device)
        for chunk in _chunks(nodes):
            padded = self.sample(graph, features, chunk, seed)
            lists.add(padded, None if padded.is_cpu else self.total(graph, chunk))
        return lists.joined()

    def draw_local(
        self, graph: Adjacency, features: Features, keys: Tensor, seed: int, nodes: range
    ) -> tuple[Adjacency, Tensor]:
        """:meth:`sample_local` for a range of nodes. ``keys`` has one for every node."""
        lists, remaining = _Lists(features.x.device), [keys[:0]]
        for chunk in _chunks(nodes):
            padded, distant = self.sample_local(graph, features, chunk, keys[chunk], seed)
            lists.add(padded)
            remaining.append(distant)
        return lists.joined(), torch.cat(remaining)


def _chunks(nodes: range) -> Iterator[Tensor]:
    for start in nodes[::CHUNK_NODES]:
        yield torch.arange(start, min(start + CHUNK_NODES, nodes.stop))


class _Lists:
    """Collects padded rows of node numbers into lists on a device."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.lengths = [torch.zeros(1, dtype=torch.int64, device=device)]
        self.members = [torch.zeros(0, dtype=torch.int32, device=device)]

    def add(self, padded: Tensor, total: int | None = None) -> None:
        """Given the ``total`` of entries that are not padding, the host need not wait for a GPU."""
        drawn = padded >= 0
        places = drawn.flatten()
        places = places.nonzero_static(size=total) if total else places.nonzero()
        self.lengths.append(send(drawn.sum(1), self.device))
        members = padded.int().flatten().index_select(0, places[:, 0])
        self.members.append(send(members, self.device))

    def joined(self) -> Adjacency:
        return Adjacency(torch.cat(self.lengths).cumsum(0), torch.cat(self.members))
