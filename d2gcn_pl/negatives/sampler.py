"""The base class of all samplers of negatives."""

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
    """Chooses each node's negatives: a few distinct nodes other than itself and its neighbours.

    A subclass implements :meth:`sample`. It must store each constructor argument in an attribute of
    the same name, because checkpoints record the arguments from there.

    Args:
        max_negatives: the maximum number of negatives per node. Up to this limit, a node gets its
            degree + 1.
    """

    reads_features = True
    """Whether the draw depends on the features."""

    fallbacks: int | Tensor = 0
    """How many nodes in the last draw fell back to an approximation, such as a bounded pool."""

    def __init__(self, max_negatives: int = 4) -> None:
        require_range("max_negatives", max_negatives, 1, 1024)
        self.max_negatives = max_negatives

    @abstractmethod
    def sample(self, graph: Adjacency, features: Features, nodes: Tensor, seed: int) -> Tensor:
        """Draw the negatives of a batch of nodes, for training.

        A node's negatives must depend only on the seed and the node, and not on which other nodes
        are in the batch. That makes the draw the same for any threads and ranks, and after a
        resume.

        Args:
            graph: the undirected graph, on the CPU.
            features: the features of all nodes, which may be on a GPU.
            nodes: the int64 ``[B]`` nodes to draw for, on the CPU.
            seed: the random seed of this draw.

        Returns:
            ``[B, K]`` node numbers, padded with -1, on the CPU or on the device of the features.
        """

    @property
    def is_local(self) -> bool:
        """Whether negatives come from nearby, so that evaluation calls :meth:`sample_local`.

        Otherwise they come from the whole graph, and evaluation replaces them by their mean
        message. By default, a sampler is local if it implements :meth:`sample_local`.
        """
        return type(self).sample_local is not Sampler.sample_local

    def sample_local(
        self, graph: Adjacency, features: Features, nodes: Tensor, keys: Tensor, seed: int
    ) -> tuple[Tensor, Tensor]:
        """Draw negatives for evaluation, which must depend only on the graph near each node.

        The arguments are those of :meth:`sample`, and the int64 ``[B]`` ``keys``. Seed a node's
        random numbers with its key and not with its number, which changes when other nodes are
        added or removed.

        Returns:
            The negatives in the format of :meth:`sample`, and the ``[B]`` numbers of further
            negatives that the nodes would have drawn from the rest of the graph.
        """
        raise NotImplementedError

    def wanted(self, degree: Tensor) -> Tensor:
        """Return how many negatives nodes of these degrees get, given enough non-neighbours."""
        return (degree + 1).clamp(max=self.max_negatives)

    @property
    def capacity(self) -> int:
        """The maximum number of negatives that one node can get."""
        return self.max_negatives

    def counts(self, graph: Adjacency, nodes: Tensor) -> Tensor:
        """Return how many negatives each node gets: :meth:`wanted`, or all its non-neighbours."""
        degree = graph.degree.index_select(0, nodes)
        return torch.minimum(self.wanted(degree), graph.num_nodes - 1 - degree)

    def total(self, graph: Adjacency, nodes: Tensor) -> int | None:
        """Return the total number of negatives of ``nodes``, or ``None`` if only the draw can tell.

        With a known total, the host does not have to wait for a GPU to count them.
        """
        return None

    def draw(
        self, graph: Adjacency, features: Features, seed: int, nodes: range | None = None
    ) -> Adjacency:
        """Draw the negatives of all nodes, or of a range of them, onto the features' device."""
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
        """Call :meth:`sample_local` on a range of nodes. ``keys`` covers all nodes of the graph."""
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
    """Collects padded rows of node numbers into adjacency lists on a device."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.lengths = [torch.zeros(1, dtype=torch.int64, device=device)]
        self.members = [torch.zeros(0, dtype=torch.int32, device=device)]

    def add(self, padded: Tensor, total: int | None = None) -> None:
        """Append rows. ``total`` counts their entries without padding, and saves a GPU sync."""
        drawn = padded >= 0
        places = drawn.flatten()
        places = places.nonzero_static(size=total) if total else places.nonzero()
        self.lengths.append(send(drawn.sum(1), self.device))
        members = padded.int().flatten().index_select(0, places[:, 0])
        self.members.append(send(members, self.device))

    def joined(self) -> Adjacency:
        return Adjacency(torch.cat(self.lengths).cumsum(0), torch.cat(self.members))
