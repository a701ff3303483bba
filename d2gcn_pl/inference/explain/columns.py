"""The user's columns behind a graph's features, and what it means to take one away."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.data.feature_names import feature_names
from d2gcn_pl.features.base import SPARSE_SHARE, State, evenly_spaced
from d2gcn_pl.features.columns import restore_column
from d2gcn_pl.features.numbers import Flag
from d2gcn_pl.features.text import Text
from d2gcn_pl.graph import Graph
from d2gcn_pl.loading.rows import feature_rows

KNOWN_LABELS = "known labels"
_POSITION = "position in the graph"
_SAMPLED_NODES = 2**14


@dataclass(frozen=True)
class Columns:
    """Features in groups that are taken away together: a whole column, or one word of a text.

    Attributes:
        names: of each group. The last stands for the labels that are inputs, and has no feature.
        sources: the column of each group, which differs from its name for a word.
        groups: the group of each feature.
        features: the name of each feature.
        typical: what replaces each feature: 0 for a word or if it is mostly 0, else its mean.
        spread: the standard deviation of each feature that its mean replaces, or else 0.
        flags: the columns that hold only 0 and 1.
    """

    names: list[str]
    sources: list[str]
    groups: Tensor
    features: list[str]
    typical: Tensor
    spread: Tensor
    flags: set[str]

    @classmethod
    def of(cls, graph: Graph, schema: State) -> Self:
        features = feature_names(schema, graph.num_features)
        keys: list[tuple[str, str]] = []
        flags = {state["name"] for state in schema.get("columns", ()) if state["kind"] == Flag.kind}
        for state in schema.get("columns", ()):
            encoder, name = restore_column(state), state["name"]
            is_text = isinstance(encoder, Text)
            keys += [(name, each if is_text else name) for each in encoder.feature_names(name)]
        for name in features[len(keys) :]:
            name = _POSITION if name.startswith("random walks ") else name
            keys.append((name.removesuffix(" is missing"),) * 2)
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        sources, names = map(list, zip(*numbers, (KNOWN_LABELS,) * 2, strict=True))
        mean, spread, share = _moments(graph)
        is_usual = (share > SPARSE_SHARE) & torch.tensor([source == name for source, name in keys])
        groups = torch.tensor([numbers[key] for key in keys])
        return cls(names, sources, groups, features, mean * is_usual, spread * is_usual, flags)

    @property
    def is_word(self) -> Tensor:
        """Whether each group is a word."""
        return torch.tensor([a != b for a, b in zip(self.names, self.sources, strict=True)])

    def value(self, group: int, row: Tensor) -> str | None:
        """How a node with the features ``row`` stands in a group: its category, or high or low."""
        name, members = self.names[group], (self.groups == group).nonzero()[:, 0].tolist()
        if name != self.sources[group]:
            return "present"
        held = [self.features[member] for member in members if row[member] == 1]
        if f"{name} is missing" in held:
            return "missing"
        if categories := [each for each in held if each.startswith(f"{name} = ")]:
            return categories[0].removeprefix(f"{name} = ")
        if self.features[members[0]] != name:
            return None
        if name in self.flags:
            return f"{row[members[0]]:g}"
        return "high" if row[members[0]] > self.typical[members[0]] else "low"


def _moments(graph: Graph) -> tuple[Tensor, Tensor, Tensor]:
    """Each feature's mean, its standard deviation, and the share of nodes where it is not 0."""
    nodes = evenly_spaced(np.arange(graph.num_nodes), _SAMPLED_NODES)
    x = feature_rows(graph.x, torch.from_numpy(nodes))

    def total(change: Callable[[Tensor], Tensor]) -> Tensor:
        if isinstance(x, Tensor):
            return torch.stack([change(rows.double()).sum(0) for rows in x.split(256)]).sum(0)
        return x.pattern.columns.bincount(change(x.values.double()), graph.num_features)

    changes = torch.clone, torch.square, lambda values: (values != 0).double()
    mean, square, share = (total(change) / len(nodes) for change in changes)
    return mean.float(), (square - mean**2).clamp(min=0).sqrt().float(), share
