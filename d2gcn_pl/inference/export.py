"""A trained model as a ``torch.export`` program, which runs without this package."""

import copy
from types import SimpleNamespace
from typing import cast

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from d2gcn_pl import private
from d2gcn_pl.errors import InputError
from d2gcn_pl.inference.predictor import Predictor
from d2gcn_pl.loading.batches import Batches
from d2gcn_pl.loading.known_labels import only_of
from d2gcn_pl.negatives import Sampler
from d2gcn_pl.nn.block import Block, Distant
from d2gcn_pl.nn.labels import LabelRows
from d2gcn_pl.nn.means import NegativeMeans
from d2gcn_pl.nn.runner import BlockRunner, last
from d2gcn_pl.nn.sparse import Pattern, SparseMatrix
from d2gcn_pl.tasks.fitted import Fitted

Inputs = dict[str, Tensor]
_EDGES = torch.tensor([[0, 1, 1, 2, 3, 4], [1, 0, 2, 1, 4, 3]])
_NEGATIVES = torch.tensor([[3, 4, 0, 1], [0, 1, 3, 4]])


def program_inputs(predictor: Predictor, batches: Batches) -> Inputs:
    """The graph of ``batches`` as the arguments of :meth:`Exportable.forward` that it needs.

    The features are as the graph keeps them, which may be sparse.
    """
    graph, draws = batches.graph, batches.draws
    adjacency, local, counts = graph.adjacency, None, None
    if draws is not None and draws.sampler.is_local:
        if batches.per_layer:
            raise InputError(
                "The model draws nearby negatives from each layer's input, which an exported "
                "program cannot do; use predict, or train with --data.per_layer false."
            )
        local, (counts, *_) = draws.for_evaluation(measure=False)
    inputs = {
        "x": graph.x,
        "edge_index": adjacency.edge_index(),
        "edge_weight": adjacency.weight,
        "relations": adjacency.relations if predictor.network.num_relations > 1 else None,
        "labels": None if batches.known is None else only_of(graph.y, batches.known),
        "neg_edge_index": None if local is None else local.edge_index(),
        "distant": counts,
    }
    return {name: values for name, values in inputs.items() if values is not None}


def export_program(predictor: Predictor, batches: Batches) -> ExportedProgram:
    """A program for the CPU that takes graphs like that of ``batches``, of any size.

    It is traced on a graph of five nodes, as a saved program holds its example.
    """
    example, shapes = {}, {}
    for name, values in program_inputs(predictor, batches).items():
        if name in ("edge_index", "neg_edge_index"):
            example[name] = _EDGES if name == "edge_index" else _NEGATIVES
            shapes[name] = {1: Dim.DYNAMIC}
        else:
            count = _EDGES.shape[1] if name in ("edge_weight", "relations") else 5
            dtype = torch.float32 if name == "x" else values.dtype
            example[name] = torch.ones(count, *values.shape[1:], dtype=dtype)
            shapes[name] = {0: Dim.DYNAMIC}
    module = Exportable(predictor, batches.sampler)
    # Without strict tracing, each call of len() on a tensor would fix its size.
    return torch.export.export(module, (), example, dynamic_shapes=shapes, strict=True)


class Exportable(nn.Module):
    """A frozen copy of a network, with its negatives' means and its task's decoding."""

    def __init__(self, predictor: Predictor, sampler: Sampler | None) -> None:
        super().__init__()
        self.network, self.means = copy.deepcopy((predictor.network, predictor.means))
        task, self.sampler = predictor.task, sampler
        fitted = SimpleNamespace(labels=task.fitted.labels, calibration=task.fitted.calibration)
        self.task = type(task)(task.settings, cast(Fitted, fitted))  # with nothing left to fit
        for means in self.modules():
            if isinstance(means, NegativeMeans):  # a trace cannot branch on a tensor
                measured = bool(means.measured)
                del means.measured
                vars(means)["measured"] = measured
        self.cpu().eval().requires_grad_(False)

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
        relations: Tensor | None = None,
        labels: Tensor | None = None,
        neg_edge_index: Tensor | None = None,
        distant: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """What the task decodes for each node. docs/production.md describes the arguments."""
        _check_edges(edge_index, len(x))
        block = self._block(len(x), edge_index, edge_weight, relations, neg_edge_index, distant)
        rows = None if labels is None else LabelRows(labels, self.task.as_inputs)[:]
        h = last(self.network.states(BlockRunner(x, [block], self.means, None, rows)))
        return self.task.decode(self.network.classify(h).float())

    def _block(
        self,
        size: int,
        edges: Tensor,
        weight: Tensor | None,
        relations: Tensor | None,
        negatives: Tensor | None,
        counts: Tensor | None,
    ) -> Block:
        nodes = torch.arange(size)
        columns, rows = torch.cat([edges, nodes.expand(2, -1)], 1)
        weight = torch.ones(len(rows)) if weight is None else torch.cat([weight, torch.ones(size)])
        scale = torch.zeros(size).index_add(0, rows, weight).rsqrt()
        pattern, order = Pattern.sorting(rows, columns, size, size)
        neighbors = SparseMatrix(pattern, (weight * scale[rows] * scale[columns])[order])
        if relations is not None:
            relations = torch.cat([relations, relations.new_zeros(size)])[order]
        if self.sampler is None:
            return Block(neighbors, relations=relations)
        drawn = None
        if negatives is None or counts is None:
            counts = self.sampler.wanted(pattern.indptr.diff() - 1)
        else:
            values = scale[negatives].prod(0)
            drawn = SparseMatrix.from_entries(negatives[1], negatives[0], values, size)
        return Block(neighbors, drawn, Distant(counts, scale, None), relations=relations)


def _check_edges(edges: Tensor, size: int) -> None:
    """A program that tidied its edges would have to guess how to merge their weights."""
    forward, backward = (
        (one * size + other).sort().values for one, other in (edges, edges.flip(0))
    )
    is_tidy = (forward == backward) & (edges[0] != edges[1])
    is_tidy &= torch.searchsorted(forward, forward) == torch.arange(len(forward))
    private.require_in_program(
        is_tidy.all(), "edge_index must list each edge once in each direction, and no self-loop."
    )
