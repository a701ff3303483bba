"""A split that scores no node which was trained on before."""

import numpy as np
import torch
from torch import Tensor

from d2gcn_pl.data.splits import strata
from d2gcn_pl.graph import SPLITS, Graph, Split


def without_scoring(graph: Graph, trained: Tensor) -> dict[Split, Tensor]:
    """The graph's split, changed so that no node of the mask ``trained`` is validated or tested on.

    A graph's own split only loses those nodes. A random one takes them as its first training nodes
    of each class, and keeps its sizes as far as they allow.
    """
    splits = graph.splits
    if graph.has_own_split:
        return splits | {part: splits[part][~trained[splits[part]]] for part in SPLITS[1:]}
    nodes = torch.cat([splits[part] for part in SPLITS]).numpy()
    drawn = np.repeat(np.arange(3), [len(splits[part]) for part in SPLITS])
    classes = np.unique(strata(graph.y)[nodes], return_inverse=True)[1]
    seen, count = trained.numpy()[nodes], classes.max(initial=0) + 1
    train, val, test = (np.bincount(classes[drawn == at], minlength=count) for at in range(3))
    sizes = train + val + test
    train = np.maximum(train, np.bincount(classes[seen], minlength=count))
    val = np.rint(val * (sizes - train) / np.maximum(val + test, 1))

    order = np.lexsort((np.random.default_rng(0).random(len(nodes)), drawn, ~seen, classes))
    nodes, classes = nodes[order], classes[order]
    rank = np.arange(len(nodes)) - (sizes.cumsum() - sizes)[classes]
    parts = np.sum([rank >= train[classes], rank >= (train + val)[classes]], axis=0)
    return {part: torch.from_numpy(np.sort(nodes[parts == at])) for at, part in enumerate(SPLITS)}
