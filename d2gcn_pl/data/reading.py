"""What every reader is told about a graph, whatever its format."""

from dataclasses import dataclass, field
from typing import Any, Literal

from d2gcn_pl.data.splits import SplitOptions

TaskOption = Literal["auto", "classes", "multilabel", "regression", "embeddings"]
DirectedOption = bool | Literal["auto"]


@dataclass(frozen=True)
class Reading:
    """How to understand a graph.

    Args:
        split: how to split the labelled nodes.
        schema: the ``Graph.schema`` that a model was trained on. With one, the graph is read as
            that one was, and nothing is fitted or decided anew.
        needs_edges: whether to refuse a table of nodes that comes without any edges.
        task: what the labels are.
        directed: whether the edges' direction is kept.
    """

    split: SplitOptions = field(default_factory=SplitOptions)
    schema: dict[str, Any] | None = None
    needs_edges: bool = True
    task: TaskOption = "auto"
    directed: DirectedOption = "auto"
