"""Growing :class:`~d2gcn_pl.nn.trees.Trees` with scikit-learn, and keeping them as tensors."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from d2gcn_pl import private
from d2gcn_pl.graph import Graph
from d2gcn_pl.loading.rows import feature_rows
from d2gcn_pl.nn.trees import DEPTH, SPLITS, Trees
from d2gcn_pl.tasks.task import Task

MOST_ROWS = 2**17  # of training nodes; more are sampled
MOST_ROUNDS = 640
_ROUNDS_WITHOUT_VALIDATION = 100
_ROWS_FOR_PROJECTION = 2**13
_NEVER = -20.0  # the logit of what no training node has


@dataclass
class Booster:
    """A scikit-learn model whose raw predictions, plus ``offset``, are some of the outputs."""

    model: Any
    y: np.ndarray
    outputs: list[int]
    offset: float = 0.0


def fit_projection(trees: Trees, graph: Graph, seed: int) -> None:
    """Project wide features on their leading singular vectors, which need no labels."""
    if trees.projection is None:
        return
    x = feature_rows(graph.x, sample(torch.arange(graph.num_nodes), _ROWS_FOR_PROJECTION, seed))
    if isinstance(x, Tensor):
        matrix = x.float().numpy()
    else:
        parts = x.values.numpy(), x.pattern.columns.numpy(), x.pattern.indptr.numpy()
        matrix = sp.csr_array(parts, (x.pattern.height, x.pattern.width))
    vectors = randomized_svd(matrix, len(trees.projection), random_state=seed)[2]
    trees.projection[: len(vectors)] = torch.from_numpy(vectors.copy())


def sample(nodes: Tensor, most: int, seed: int) -> Tensor:
    order = torch.randperm(len(nodes), generator=torch.Generator().manual_seed(seed))
    return nodes[order[:most].sort().values]


def grow(
    trees: Trees,
    task: Task,
    train: tuple[Tensor, Tensor],
    val: tuple[Tensor, Tensor],
    seed: int,
    deadline: float,
) -> list[Booster]:
    """Double the rounds while the validation loss falls and time is left, and keep the best.

    Args:
        trees: the network, which is filled in.
        task: says what the outputs mean.
        train: the training nodes' last states, and their labels.
        val: the same of the validation nodes.
        seed: of scikit-learn's draws.
        deadline: by ``time.monotonic``.
    """
    sizes = train[0].abs()
    trees.units.copy_(sizes.where(sizes > 1e-6 * sizes.mean(0), torch.nan).nanmedian(0).values)
    trees.units.nan_to_num_(1.0)
    levels, best, lowest = trees.levels(train[0]).cpu().numpy(), trees.state_dict(), np.inf
    options = {"max_depth": DEPTH, "l2_regularization": 1.0, "max_features": 0.3}
    options |= {"min_samples_leaf": int(np.clip(len(levels) // 40, 2, 20)), "random_state": seed}
    options |= {"early_stopping": False, "warm_start": True}
    boosters, rounds = list(_BOOSTERS[task.name](task, train[1].cpu(), options)), 5
    while rounds <= (MOST_ROUNDS if len(val[1]) else _ROUNDS_WITHOUT_VALIDATION):
        start = time.monotonic()
        for booster in boosters:
            booster.model.set_params(max_iter=rounds).fit(levels, booster.y)
        adopt(trees, boosters)
        loss = float(task.losses(trees.classify(val[0]), val[1]).sum())
        if loss > lowest:
            trees.load_state_dict(best)
            break
        best, lowest, rounds = trees.state_dict(), loss, 2 * rounds
        if time.monotonic() + 2 * (time.monotonic() - start) > deadline:
            trees.ran_out_of_time = rounds <= MOST_ROUNDS
            break
    return boosters


def adopt(trees: Trees, boosters: list[Booster]) -> None:
    """Replace the network's trees with the boosters'."""
    shape = max((each.model.n_iter_ for each in boosters), default=0), len(trees.bias), SPLITS
    columns, cuts = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
    leaves, bias = np.zeros((*shape[:2], SPLITS + 1), np.float32), np.full(shape[1], _NEVER)
    for booster in boosters:
        start, rounds = private.boosted_trees(booster.model)
        outputs = booster.outputs[-len(start) :]  # of two classes, only the second has trees
        bias[booster.outputs], bias[outputs] = 0, start + booster.offset
        for number, grown in enumerate(rounds):
            for at, nodes in zip(outputs, grown, strict=True):
                columns[number, at], cuts[number, at], leaves[number, at] = _completed(nodes)
    parts = {"columns": columns, "cuts": cuts, "leaves": leaves, "bias": bias.astype(np.float32)}
    for name, values in parts.items():
        setattr(trees, name, torch.from_numpy(values).to(trees.units.device))


def _completed(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A tree at full depth, in which an early leaf is both of its own children."""
    own = np.arange(len(nodes))[:, None]
    children = np.where(nodes["is_leaf"][:, None], own, np.c_[nodes["left"], nodes["right"]])
    rows = [np.zeros(1, int)]
    for _ in range(DEPTH):
        rows.append(children[rows[-1]].ravel())
    splits = nodes[np.concatenate(rows[:-1])]
    return splits["feature_idx"], np.floor(splits["num_threshold"]), nodes["value"][rows[-1]]


def _for_classes(task: Task, y: Tensor, options: dict[str, Any]) -> Iterator[Booster]:
    weights = "balanced" if task.settings.class_weights == "balanced" else None
    model = HistGradientBoostingClassifier(class_weight=weights, **options)
    yield Booster(model, y.numpy(), y.unique().tolist())


def _for_labels(task: Task, y: Tensor, options: dict[str, Any]) -> Iterator[Booster]:
    """A label that every training node has, or none, stays at its log-odds."""
    for at, (column, odds) in enumerate(zip(y.T, task.fitted.labels["log_odds"], strict=True)):
        if column.min() == column.max():
            yield Booster(HistGradientBoostingRegressor(**options), np.zeros(len(y)), [at])
        else:
            model = HistGradientBoostingClassifier(**options)
            yield Booster(model, column.numpy(), [at], -float(odds))


def _for_numbers(task: Task, y: Tensor, options: dict[str, Any]) -> Iterator[Booster]:
    if (mean := task.fitted.labels.get("mean")) is None:
        yield Booster(
            HistGradientBoostingRegressor(**options), task.as_inputs(y)[:, 0].numpy(), [0]
        )
    else:  # the labels have a heavy tail
        yield Booster(HistGradientBoostingRegressor("poisson", **options), (y / mean).numpy(), [0])


_BOOSTERS = {"classes": _for_classes, "multilabel": _for_labels, "regression": _for_numbers}
