"""What a model learned on, and whether another graph can take its place."""

import json
import logging
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.errors import InputError
from d2gcn_pl.features.notes import listing
from d2gcn_pl.graph import MAX_RELATIONS, Graph, Split
from d2gcn_pl.inference.trained_nodes.record import Record
from d2gcn_pl.inference.trained_nodes.sampled import SampledRecord
from d2gcn_pl.inference.trained_nodes.search import find_trained, is_all_there
from d2gcn_pl.inference.trained_nodes.splits import without_scoring

log = logging.getLogger(__name__)
_ENCODERS = "columns", "matrix", "structure", "node_types", "edge_summaries"  # keys of a schema


@dataclass
class Provenance:
    """What a checkpoint knows of its data.

    Attributes:
        class_names: what each output stands for.
        schema: how features were made from the user's files.
        records: one for each graph that the model was trained on, with the latest last.
        relations: the names of that graph's relations, in the order of their weights.
    """

    class_names: list[str]
    schema: dict[str, Any]
    records: list[Record | SampledRecord]
    relations: list[str]

    @classmethod
    def of(cls, graph: Graph, num_classes: int, earlier: Self | None = None) -> Self:
        """For a fit on ``graph``, of a model that may have been trained ``earlier``."""
        names = [*graph.class_names, *map(str, range(graph.num_classes, num_classes))]
        records = [] if earlier is None else earlier._completed_records(graph)
        same = [record for record in records if record.is_of(graph)]
        others = [record for record in records if record not in same]
        latest = same[0] if same else Record.of(graph)
        return cls(names, graph.schema, [*others, latest], list(graph.relations))

    def carried_to(self, graph: Graph, num_classes: int) -> "Provenance":
        """For a fit on ``graph`` that starts from this model, with a split that allows for that.

        The new record marks all that were ever trained on. An earlier record is kept only if some
        of its training nodes are gone, as they may come back.
        """
        records = self._completed_records(graph)
        trained = replace(self, records=records)._find_trained(graph)
        splits = without_scoring(graph, trained)
        trained[splits["train"]] = True
        latest = Provenance.of(graph, num_classes)
        record = replace(
            cast(Record, latest.records[0]),
            trained=trained,
            splits=splits,
            split_fingerprint=graph.with_splits(splits).fingerprint,
        )
        kept = [
            each
            for each in records
            if not (
                is_all_there(each, graph)
                if isinstance(each, Record)
                else each.find_trained(graph).any()
            )
        ]
        return replace(latest, records=[*kept, record])

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        records = [
            (Record if "rows" in each else SampledRecord)(**each) for each in state["records"]
        ]
        return cls(state["class_names"], state["schema"], records, state.get("relations", []))

    def state(self) -> dict[str, Any]:
        """Tensors and plain data only."""
        return vars(self) | {"records": [vars(record) for record in self.records]}

    def is_of(self, graph: Graph) -> bool:
        """Whether ``graph`` is, unchanged, the one that the model last learned on."""
        return self.records[-1].is_of(graph)

    def check_unchanged(self, graph: Graph) -> None:
        """Refuse to resume a fit on another graph."""
        if not self.is_of(graph):
            raise InputError(
                "The graph has changed since the checkpoint was written, so training cannot go on "
                "from it; restore the graph, or start a new run from its weights: give the "
                "checkpoint as --init_from, with a new --trainer.default_root_dir."
            )

    def with_own_split(self, graph: Graph) -> Graph:
        """``graph`` with the split that the model was trained with, if it is the model's graph."""
        if self._own_splits is None or not self.is_of(graph):
            return graph
        return graph.with_splits(type(graph.splits)(self._own_splits))

    def own_graph(self, graph: Graph) -> Graph | None:
        """The model's last graph, if that is ``graph`` or an older checkpoint says where it is."""
        if isinstance(record := self.records[-1], SampledRecord):
            return record.own_graph(graph)
        return graph if record.is_of(graph) else None

    def may_be_read_differently(self, graph: Graph) -> bool:
        """Whether ``graph`` could be the model's, scaled as by an earlier release or model."""
        is_inherited = self._own_splits is not None or self.schema.keys() != graph.schema.keys()
        return is_inherited and not self.is_of(graph)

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
            nodes, kind = self.with_own_split(graph).splits[split], f"nodes of the {split} split"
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
            return self.with_own_split(graph).splits["train"]
        return (self._find_trained(graph) & graph.labelled).nonzero()[:, 0]

    def check_features(self, graph: Graph) -> None:
        """Equal widths mean little unless both sides' features were made in the same way."""
        learned, given = _origin(self.schema), _origin(graph.schema)
        if learned != given:
            raise InputError(
                f"The model learned its features from {learned}, but this graph's come from "
                f"{given}; give a graph in the form that it learned on."
            )
        own, other = (list(map(each.get, _ENCODERS)) for each in (self.schema, graph.schema))
        if own != other and _as_json(own) != _as_json(other):
            raise InputError(
                "The graph's features were not encoded as in training; give the files or tables "
                "that it was made from instead."
            )

    def check_relations(self, graph: Graph) -> None:
        """A network knows a relation only by its place in the list."""
        if graph.relations != self.relations:
            learned, given = (
                listing(map(repr, names), MAX_RELATIONS) or "none"
                for names in (self.relations, graph.relations)
            )
            raise InputError(
                f"The model has weights for the relations {learned}, but this graph has {given}; "
                "give it the same relations in the same order, or give the files that it was made "
                "from. To train on new relations, use fit --init_from."
            )

    @property
    def _own_splits(self) -> dict[Split, Tensor] | None:
        return record.splits if isinstance(record := self.records[-1], Record) else None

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


def _origin(schema: dict[str, Any]) -> str:
    if "version" in schema:
        return "named columns"
    return (
        "a matrix and its edges or types" if any(map(schema.get, _ENCODERS)) else "a plain matrix"
    )


def _as_json(value: Any) -> str:
    """As a store keeps it."""
    return json.dumps(value, sort_keys=True)
