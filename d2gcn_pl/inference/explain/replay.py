"""Running a model again on some nodes' surroundings, with chosen inputs taken away."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import scipy.sparse as sp
import torch
from torch import Tensor

from d2gcn_pl.graph import Graph
from d2gcn_pl.inference.explain.columns import Columns
from d2gcn_pl.inference.explain.search import Measure, slopes
from d2gcn_pl.inference.explain.surroundings import Surroundings
from d2gcn_pl.inference.predictor import Predictor
from d2gcn_pl.inference.provenance import Provenance
from d2gcn_pl.loading.batch import Batch, Shard
from d2gcn_pl.loading.batches import Batches
from d2gcn_pl.loading.known_labels import folds_of, only_of
from d2gcn_pl.loading.rows import feature_rows
from d2gcn_pl.nn.block import Distant
from d2gcn_pl.nn.labels import LabelRows
from d2gcn_pl.nn.network import Network, Runner
from d2gcn_pl.nn.runner import BlockRunner, last
from d2gcn_pl.nn.sparse import Pattern, Rows, SparseMatrix


@dataclass(frozen=True)
class Subject:
    """A model and the graph on which it is explained. Use it within ``predictor.evaluating()``."""

    predictor: Predictor
    batches: Batches
    provenance: Provenance

    @property
    def graph(self) -> Graph:
        return self.batches.graph

    @cached_property
    def columns(self) -> Columns:
        return Columns.of(self.graph, self.provenance.schema)

    def labels_seen_by(self, seeds: Tensor) -> Tensor | None:
        """The labels that are inputs, without the seeds' own and those that predict hides too."""
        if (known := self.batches.known) is None:
            return None
        if torch.isin(seeds, known).any():
            folds = folds_of(self.graph)
            known = known[~torch.isin(folds[known], folds[seeds])]
        return only_of(self.graph.y, known)


class Replay:
    """The seeds' outputs as a function of gates, which are 1 to keep an input and 0 to remove it.

    With G groups of features, G gates are for the seeds' own values, the next G for those of all
    other nodes, and then there is one for each row of the surroundings, with its label.

    Attributes:
        around: the seeds' surroundings.
        groups: G.
        size: the number of gates.
        labels: those of all nodes that the seeds' predictions take as inputs, if any.
    """

    def __init__(self, subject: Subject, seeds: Tensor) -> None:
        predictor, batches, columns = subject.predictor, subject.batches, subject.columns
        self.subject, self.predictor, self.groups = subject, predictor, len(columns.names)
        self.around = around = Surroundings.of(batches.graph.adjacency, seeds, predictor.network)
        self.labels = labels = subject.labels_seen_by(seeds)
        self.device = device = predictor.means.values.device
        self.size = 2 * self.groups + len(around.nodes)
        parts = (part for part in predictor.network.modules() if isinstance(part, Network))
        self._is_smooth = all(part.is_differentiable for part in parts)
        self._cells = _Cells(feature_rows(batches.graph.x, around.nodes), columns, device)
        self._is_seed = (around.hops == 0).to(device)
        self._labels = None
        if labels is not None:
            self._labels = LabelRows(labels[around.nodes], predictor.task.as_inputs)[:].to(device)
        blocks, sampler, adjacency = around.blocks, batches.sampler, batches.graph.adjacency
        if sampler is not None:
            counts = sampler.wanted(adjacency.degree[around.nodes])
            scale = adjacency.scale[around.nodes]
            blocks = [
                each.with_negatives(
                    None, Distant(counts[: each.height], scale[: each.height], None)
                )
                for each in blocks
            ]
        self._blocks = [block.to(device) for block in blocks]
        self._anchors: list[tuple[Tensor, Tensor]] = []
        if not around.is_complete or (sampler is not None and sampler.is_local):
            self._anchor(batches.for_evaluation(torch.arange(0)), labels)

    def __call__(self, gates: Tensor) -> Tensor:
        """A tree would take the mean of 0 and 1 for one of the two, so it is run on both sides."""
        if self._is_smooth:
            return self._outputs(gates, 0)
        return (self._outputs(gates, -1) + self._outputs(gates, 1)) / 2

    def slopes(self, measure: Measure) -> Tensor | None:
        """The gradient of a measure by the gates, if it says anything about the whole network."""
        return slopes(measure, self.size) if self._is_smooth else None

    def has_input(self) -> Tensor:
        """Whether each gate has anything to remove."""
        cells, groups = self._cells, self.groups
        unusual = cells.values != cells.typical
        rows, group = (each.expand_as(unusual)[unusual] for each in (cells.rows, cells.groups))
        if self._labels is not None:
            shown = self._labels[:, -1].nonzero()[:, 0]
            rows, group = torch.cat([rows, shown]), torch.cat([group, shown * 0 + groups - 1])
        hops = self.around.hops.to(self.device)[rows]
        gates = [group[hops == 0], groups + group[hops > 0], 2 * groups + rows[hops > 0]]
        return torch.cat(gates).bincount(minlength=self.size).cpu() > 0

    def _outputs(self, gates: Tensor, side: int) -> Tensor:
        anchors = iter(self._anchors)

        def anchored(sums: Tensor) -> Tensor:
            true, local = next(anchors)
            return true + (sums - local)

        change = anchored if self._anchors else lambda sums: sums
        h = self._states(gates.to(self.device), change, side)
        return self.predictor.outputs(h, self.around.seed_rows.to(h.device)).cpu()

    def _states(self, gates: Tensor, change: Callable[[Tensor], Tensor], side: int = 0) -> Tensor:
        own, others, nodes = gates.split([self.groups, self.groups, len(self._is_seed)])
        nodes = nodes.where(self.around.hops.to(self.device) > 0, 1)
        cells, labels = self._cells, self._labels
        kept = own[cells.groups].where(self._is_seed[cells.rows], others[cells.groups])
        x = cells.features(kept * nodes[cells.rows], side)
        if labels is not None:
            labels = labels * (others[-1] * nodes)[:, None]
        run = BlockRunner(x, self._blocks, self.predictor.means, None, labels)
        return last(self.predictor.network.states(_Intercepting(run, change)))

    def _anchor(self, whole: Batch | Shard, labels: Tensor | None) -> None:
        """Hold what comes from outside the surroundings at its value on the whole graph."""
        local, true = list[Tensor](), list[Tensor]()

        def keep_local(sums: Tensor) -> Tensor:
            local.append(sums.clone())
            return true[len(local) - 1][: len(sums)].clone()

        def keep_true(sums: Tensor) -> Tensor:
            true.append(sums[self.around.nodes.to(sums.device)].to(self.device))
            return sums

        if labels is not None and whole.labels is not None:
            whole.labels = labels.to(whole.labels.device)
        last(self.predictor.network.states(_Intercepting(self.predictor.runner(whole), keep_true)))
        self._states(torch.ones(self.size, device=self.device), keep_local)
        self._anchors = [(each[: len(own)], own) for each, own in zip(true, local, strict=True)]


class _Intercepting:
    """A runner that passes the result of each step that mixes nodes through ``change``."""

    def __init__(self, run: Runner, change: Callable[[Tensor], Tensor]) -> None:
        self.run, self.change = run, change
        self.features, self.labels = run.features, run.labels

    def map(self, step: Callable[..., Tensor], *inputs: Any) -> Tensor:
        return self.run.map(step, *inputs)

    def propagate(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.change(self.run.propagate(*args, **kwargs))

    def apply(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.change(self.run.apply(*args, **kwargs))


class _Cells:
    """Values with their rows, groups and typical values, in tensors that broadcast together."""

    def __init__(self, x: Rows, columns: Columns, device: torch.device) -> None:
        self.pattern = None
        if isinstance(x, Tensor):
            values, rows, features = x.float(), torch.arange(len(x))[:, None], slice(None)
        else:
            x = _with_zeros_stored(x, (columns.typical != 0) | (columns.spread != 0))
            values, rows, features = x.values, x.pattern.rows(), x.pattern.columns  # type: ignore[assignment]
            self.pattern = x.to(device).pattern
        self.values, self.rows = values.to(device), rows.long().to(device)
        parts = columns.groups, columns.typical, columns.spread
        self.groups, self.typical, self.spread = (part[features].to(device) for part in parts)

    def features(self, kept: Tensor, side: int) -> Rows:
        """What is not ``kept`` lies ``side`` standard deviations from its typical value."""
        values = self.typical.add(self.spread, alpha=side).lerp(self.values, kept)
        return values if self.pattern is None else SparseMatrix(self.pattern, values)


def _with_zeros_stored(x: SparseMatrix, columns: Tensor) -> SparseMatrix:
    """The same matrix, with an entry in every row for the marked ``columns``."""
    height, width = x.pattern.height, x.pattern.width
    added = torch.cartesian_prod(torch.arange(height), columns.nonzero()[:, 0]).T
    places = torch.cat([torch.stack([x.pattern.rows(), x.pattern.columns]), added], 1)
    values = torch.cat([x.values, x.values.new_zeros(added.shape[1])])
    csr = sp.csr_array((values.numpy(), tuple(places.numpy())), (height, width))
    pattern = Pattern(torch.from_numpy(csr.indptr), torch.from_numpy(csr.indices), width)
    return SparseMatrix(pattern, torch.from_numpy(csr.data))
