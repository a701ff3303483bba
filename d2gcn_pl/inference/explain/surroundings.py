"""The part of a graph that some nodes' predictions depend on, at a bounded size."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.graph import Adjacency
from d2gcn_pl.loading.rows import neighbor_block
from d2gcn_pl.nn.block import Block
from d2gcn_pl.nn.external import External
from d2gcn_pl.nn.network import Network

MAX_NODES = 2**14
MAX_EDGES = 2**21
STAND_IN = -1  # as a number of hops


@dataclass(frozen=True)
class Surroundings:
    """Seed nodes and the nodes within a network's reach, nearest first.

    Edges from any other node are kept, so that degrees stay right, but all come from one stand-in.

    Attributes:
        nodes: the graph's number for each row.
        hops: each row's distance from the seeds, or ``STAND_IN``.
        blocks: one for each layer, or one that all layers share.
        is_complete: whether every node that can sway the seeds is known to be here.
    """

    nodes: Tensor
    hops: Tensor
    blocks: list[Block]
    is_complete: bool

    @classmethod
    def of(cls, adjacency: Adjacency, seeds: Tensor, network: Network) -> Self:
        depth = network.num_layers if network.uses_edges else 0
        rings, is_complete = _rings(adjacency, seeds, depth)
        nodes = torch.cat(rings)
        hops = torch.repeat_interleave(torch.tensor([len(ring) for ring in rings]))
        if network.numbers_nodes:  # so every node must keep its row
            rows = torch.arange(adjacency.num_nodes)
            hops = torch.full_like(rows, STAND_IN).index_put_((nodes,), hops)
            return cls(rows, hops, [neighbor_block(adjacency, rows)], False)
        spare = len(seeds)  # the stand-in's row, which copies a node with few edges
        nodes = torch.cat([seeds, nodes[adjacency.degree[nodes].argmin(), None], nodes[spare:]])
        hops = torch.cat([hops[:spare], torch.tensor([STAND_IN]), hops[spare:]])
        places = torch.full([adjacency.num_nodes], spare, dtype=torch.int32)
        places[nodes[hops >= 0]] = (hops >= 0).nonzero()[:, 0].int()

        def block(reach: int, columns_reach: int) -> Block:
            block = neighbor_block(adjacency, nodes[hops <= reach])
            pattern = block.neighbors.pattern
            pattern.columns = places.index_select(0, pattern.columns)
            pattern.columns[pattern.indptr[spare] : pattern.indptr[spare + 1]] = spare
            pattern.width = int((hops <= columns_reach).sum())
            return block

        if any(isinstance(part, External) for part in network.modules()):  # whose reach is unsure
            return cls(nodes, hops, [block(depth, depth)], False)
        layers = max(network.num_layers, 1)
        reaches = [min(reach, len(rings) - 1) for reach in reversed(range(layers))]
        blocks = {reach: block(reach, reach + 1) for reach in set(reaches)}
        return cls(nodes, hops, [blocks[reach] for reach in reaches], is_complete)

    @property
    def seed_rows(self) -> Tensor:
        return (self.hops == 0).nonzero()[:, 0]

    def path(self, adjacency: Adjacency, row: int) -> list[int]:
        """The nodes of a shortest path from a seed to a row's node, through few-edged nodes."""
        path = [int(self.nodes[row])]
        for hop in reversed(range(int(self.hops[row]))):
            ring = self.nodes[self.hops == hop]
            nearer = ring[torch.isin(ring, neighbours(adjacency, path[0]))]
            path.insert(0, int(nearer[adjacency.degree[nearer].argmin()]))
        return path


def neighbours(adjacency: Adjacency, node: int) -> Tensor:
    return adjacency.indices[adjacency.indptr[node] : adjacency.indptr[node + 1]].long()


def _rings(adjacency: Adjacency, seeds: Tensor, depth: int) -> tuple[list[Tensor], bool]:
    """The nodes at each distance, and whether all fitted. Those that send the most go first."""
    rings, degree = [seeds], adjacency.degree.numpy()
    weights: np.ndarray = np.ones(len(seeds))
    seen, is_complete = seeds.numpy(), True
    for _ in range(depth):
        matrix = neighbor_block(adjacency, rings[-1]).neighbors
        found, which = np.unique(matrix.pattern.columns.numpy(), return_inverse=True)
        sent = np.bincount(which, matrix.values.numpy() * weights[matrix.pattern.rows().numpy()])
        order = np.argsort(-sent, kind="stable")
        new = order[~np.isin(found[order], seen)]
        room = MAX_EDGES - degree[seen[len(seeds) :]].sum()
        kept = new[degree[found[new]] <= room]
        kept = kept[degree[found[kept]].cumsum() <= room][: MAX_NODES - len(seen)]
        is_complete &= len(kept) == len(new)
        if not len(kept):
            break
        rings.append(torch.from_numpy(found[kept]).long())
        seen, weights = np.r_[seen, found[kept]], sent[kept]
    return rings, is_complete
