"""The columns, and words, that matter most to the whole model."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.inference.explain.replay import Replay, Subject
from d2gcn_pl.inference.explain.search import strongest

RANKED_ON = 1024  # nodes


def rank(subject: Subject, top: int) -> list[dict[str, Any]]:
    """The ``top`` columns, and words, whose removal from all nodes changes predictions most."""
    replay, columns = Replay(subject, sample(subject)), subject.columns
    task = subject.predictor.task

    def numbers(gates: Tensor) -> Tensor:
        return task.from_evidence(task.evidence(replay(gates)))

    def of_groups(by_gate: Tensor) -> Tensor:
        return by_gate[: 2 * replay.groups].view(2, -1).abs().sum(0)

    before = numbers(torch.ones(replay.size))
    # Effects on single nodes have both signs, and would cancel in the gradient of a sum.
    slopes = replay.slopes(lambda gates: replay(gates).var(0, correction=0).sum())

    def ranked(kind: str, names: list[str], among: Tensor) -> list[dict[str, Any]]:
        distinct, places = np.unique(np.array(names, object)[among.numpy()], return_inverse=True)
        owners = torch.from_numpy(places)

        def closeness(kept: Tensor) -> Tensor:
            groups = torch.ones(replay.groups).masked_scatter_(among, kept[owners])
            gates = torch.cat([groups, groups, torch.ones(len(replay.around.nodes))])
            return -(numbers(gates) - before).abs().amax(1).mean()

        estimates = None if slopes is None else owners.bincount(of_groups(slopes)[among])
        found = strongest(closeness, len(distinct), estimates, top)
        return [
            {"rank": place, "kind": kind, "reason": distinct[each], "importance": found[each]}
            for place, each in enumerate(sorted(found, key=lambda each: -found[each])[:top], 1)
        ]

    used = of_groups(replay.has_input().float()) > 0
    return ranked("column", columns.sources, used) + ranked(
        "word", columns.names, used & columns.is_word
    )


def sample(subject: Subject) -> Tensor:
    """The nodes to rank the columns on. They are outside the model's training, if any are."""
    graph = subject.graph
    nodes = torch.randperm(graph.num_nodes, generator=torch.Generator().manual_seed(0))
    nodes = nodes if graph.target_nodes is None else nodes[graph.target_nodes[nodes]]
    others = nodes[~torch.isin(nodes, subject.provenance.nodes_to_show(graph))]
    return (others if len(others) else nodes)[:RANKED_ON].sort().values
