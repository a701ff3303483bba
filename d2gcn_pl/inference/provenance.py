"""What a model learned on, and whether another graph can take its place."""

import logging
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.data.edge_weights import WEIGHT_SCALING
from d2gcn_pl.data.transforms import NORMALIZED
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph, Split
from d2gcn_pl.inference.trained_nodes.record import Record
from d2gcn_pl.inference.trained_nodes.sampled import SampledRecord
from d2gcn_pl.inference.trained_nodes.search import find_trained

log = logging.getLogger(__name__)


@dataclass
class Provenance:
    """What a checkpoint knows of its data.

    Attributes:
        class_names: what each output stands for.
        schema: how features were made from the user's files.
        records: one for each graph that the model was trained on, with the latest last.
    """

    class_names: list[str]
    schema: dict[str, Any]
    records: list[Record | SampledRecord]

    @classmethod
    def of(cls, graph: Graph, num_classes: int, earlier: Self | None = None) -> Self:
        """For a fit on ``graph``, of a model that may have been trained ``earlier``."""
        names = [*graph.class_names, *map(str, range(graph.num_classes, num_classes))]
        records = [] if earlier is None else earlier._completed_records(graph)
        same = [record for record in records if record.is_of(graph)]
        others = [record for record in records if record not in same]
        return cls(names, graph.schema, [*others, same[0] if same else Record.of(graph)])

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        records = [
            (Record if "rows" in each else SampledRecord)(**each) for each in state["records"]
        ]
        return cls(state["class_names"], state["schema"], records)

    def state(self) -> dict[str, Any]:
        """Tensors and plain data only."""
        return vars(self) | {"records": [vars(record) for record in self.records]}

    def is_of(self, graph: Graph) -> bool:
        """Whether ``graph`` is, unchanged, the one that the model last learned on."""
        return self.records[-1].is_of(graph)

    def own_graph(self, graph: Graph) -> Graph | None:
        """The model's last graph, if that is ``graph`` or an older checkpoint says where it is."""
        if isinstance(record := self.records[-1], SampledRecord):
            return record.own_graph(graph)
        return graph if record.is_of(graph) else None

    def may_be_read_differently(self, graph: Graph) -> bool:
        """Whether ``graph`` could be the model's, with files scaled as another release did."""
        return not self.is_of(graph) and self.schema.keys() != graph.schema.keys()

    def nodes_to_score(self, graph: Graph, split: Split, quiet: bool = False) -> Tensor:
        """The nodes of ``split``, less any that the model may have been trained on.

        On another graph than the model's, a random split means nothing, so all the labelled nodes
        take its place.
        """
        if graph.class_names != self.class_names[: graph.num_classes]:
            raise InputError(
                f"The graph's classes {graph.class_names[:5]} are not the model's, "
                f"{self.class_names[:5]}; score a graph with the same classes."
            )
        unchanged = self.is_of(graph)
        if unchanged or graph.has_own_split:
            nodes, kind = graph.splits[split], f"nodes of the {split} split"
        else:
            nodes, kind = graph.labelled.nonzero()[:, 0], "labelled nodes"
        if not len(nodes) or (unchanged and len(self.records) == 1):
            return nodes
        kept = nodes[~self._find_trained(graph)[nodes]]
        if not len(kept):
            raise InputError(
                f"Nothing is left to score: each of the {len(nodes):,} {kind} was trained on, or "
                "cannot be told from a node that was; label other nodes, keep the ids that the "
                "nodes had in training, or use predict."
            )
        if not quiet:
            log.warning(
                f"Scoring {len(kept):,} {kind}, and leaving out {len(nodes) - len(kept):,} that "
                "the model was or may have been trained on."
            )
        return kept

    def nodes_to_show(self, graph: Graph) -> Tensor:
        """The nodes whose labels a network may take as inputs. None of them is ever scored.

        These are the training nodes. A random split of another graph would depend on all of its
        nodes, so there they are the nodes that the model was trained on.
        """
        if graph.class_names != self.class_names[: graph.num_classes]:
            return torch.arange(0)
        if self.is_of(graph) or graph.has_own_split:
            return graph.splits["train"]
        return (self._find_trained(graph) & graph.labelled).nonzero()[:, 0]

    def check_features(self, graph: Graph) -> None:
        """Equal widths mean little if only one side's columns went through fitted scalers."""
        others = {NORMALIZED, WEIGHT_SCALING}
        sides = [bool(schema.keys() - others) for schema in (self.schema, graph.schema)]
        if sides[0] != sides[1]:
            learned, given = ("named columns" if side else "a plain matrix" for side in sides)
            raise InputError(
                f"The model learned its features from {learned}, but this graph's come from "
                f"{given}; give a graph in the form that it learned on."
            )

    def _find_trained(self, graph: Graph) -> Tensor:
        masks = [
            find_trained(record, graph)
            if isinstance(record, Record)
            else record.find_trained(graph)
            for record in self._completed_records(graph)
        ]
        return torch.from_numpy(np.any(masks, axis=0))

    def _completed_records(self, graph: Graph) -> list[Record | SampledRecord]:
        return [
            record if isinstance(record, Record) else record.completed(graph) or record
            for record in self.records
        ]
