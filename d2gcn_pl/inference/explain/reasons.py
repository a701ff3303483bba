"""The reasons for a node's prediction."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from d2gcn_pl.graph import Graph, has_label
from d2gcn_pl.inference.explain.replay import Replay, Subject
from d2gcn_pl.inference.explain.search import Measure, strongest
from d2gcn_pl.inference.explain.surroundings import neighbours

OWN, NEARBY, NEIGHBOUR = "own column", "neighbours' column", "neighbour"
_NEGLIGIBLE = 1e-3  # of the largest effect
Row = dict[str, Any]


@dataclass(frozen=True)
class Explanation:
    """The reasons for one label of one node.

    Attributes:
        node: its number in the graph.
        label: the class or label that is explained, or the name of the predicted number.
        prediction: the label's probability, or the number.
        reasons: the rest of the table's rows, from the strongest for to the strongest against.
        paths: by a neighbour's id, the nodes that lead from this node to it.
    """

    node: int
    label: str
    prediction: float
    reasons: list[Row]
    paths: dict[str, list[int]]


def explain(subject: Subject, node: int, output: int | None, top: int) -> list[Explanation]:
    """Explain one of the model's outputs, or else each label that the node is given."""
    replay, task = Replay(subject, torch.tensor([node])), subject.predictor.task
    if output is not None:
        return [_explain(replay, node, output, top)]
    outputs = replay(torch.ones(replay.size))
    labels = task.decode(outputs).get("labels")
    given = [] if labels is None else task.as_inputs(labels)[0].nonzero()[:, 0].tolist()
    chosen = given or [int(task.evidence(outputs).argmax())]
    return [_explain(replay, node, output, top) for output in chosen]


def id_of(graph: Graph, node: int) -> str:
    return str(node if graph.ids is None else graph.ids[node])


def _explain(replay: Replay, node: int, output: int, top: int) -> Explanation:
    subject, task = replay.subject, replay.subject.predictor.task

    def evidence(gates: Tensor) -> Tensor:
        return task.evidence(replay(gates))[0, output]

    before, effects = evidence(torch.ones(replay.size)), _effects(replay, evidence, top)
    reasons, paths, columns = [], {}, subject.columns
    for rank, gate in enumerate(sorted(effects, key=lambda gate: -effects[gate]), 1):
        kind, group = divmod(gate, replay.groups)
        if kind >= 2:
            path = replay.around.path(subject.graph.adjacency, gate - 2 * replay.groups)
            row = _neighbour(replay, path)
            paths[row["reason"]] = path
        else:
            value = None if kind else columns.value(group, subject.graph.x[node].to_dense())
            row = {"kind": (OWN, NEARBY)[kind], "reason": columns.names[group], "value": value}
        left = float(task.from_evidence(before - effects[gate]))
        reasons.append(row | {"rank": rank, "effect": effects[gate], "without": left})
    prediction = float(task.from_evidence(before))
    return Explanation(node, subject.provenance.class_names[output], prediction, reasons, paths)


def _effects(replay: Replay, evidence: Measure, top: int) -> dict[int, float]:
    """By their gates, the ``top`` effects for and against, of each of the three kinds."""
    slopes, candidates = replay.slopes(evidence), replay.has_input().nonzero()[:, 0]

    def among(gates: Tensor) -> dict[int, float]:
        def measure(kept: Tensor) -> Tensor:
            return evidence(torch.ones(replay.size).index_copy_(0, gates, kept))

        found = strongest(measure, len(gates), None if slopes is None else slopes[gates], top)
        order = sorted(found, key=found.__getitem__)
        chosen = [at for at in order[:top] if found[at] < 0]
        chosen += [at for at in order[-top:] if found[at] > 0]
        return {int(gates[at]): found[at] for at in chosen}

    kinds, effects = (candidates // replay.groups).clamp(max=2), dict[int, float]()
    for kind in range(3):
        effects |= among(candidates[kinds == kind])
    least = _NEGLIGIBLE * max(map(abs, effects.values()), default=0)
    return {gate: effect for gate, effect in effects.items() if abs(effect) > least}


def _neighbour(replay: Replay, path: list[int]) -> Row:
    subject, (node, *between, other) = replay.subject, path
    graph, value = subject.graph, None
    if replay.labels is not None and has_label(y := replay.labels[other, None]):
        value = f"labelled {subject.predictor.task.written(y, subject.provenance.class_names)[0]!s}"
    link = "via " + ", ".join(id_of(graph, each) for each in between) if between else "edge"
    if not between and (masks := graph.adjacency.relations) is not None:
        place = (neighbours(graph.adjacency, node) == other).nonzero()[0, 0]
        mask = int(masks[graph.adjacency.indptr[node] + place])
        link += ": " + ", ".join(name for r, name in enumerate(graph.relations) if mask >> r & 1)
    return {"kind": NEIGHBOUR, "reason": id_of(graph, other), "value": value, "link": link}
