"""Fitting the networks that need no epochs: trees, label propagation and the majority class."""

import math
import time
from collections.abc import Callable
from functools import singledispatch

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Timer
from threadpoolctl import threadpool_limits
from torch import Tensor

from d2gcn_pl.errors import InputError
from d2gcn_pl.inference.predictor import Predictor
from d2gcn_pl.loading.batches import Batches
from d2gcn_pl.loading.module import GraphDataModule
from d2gcn_pl.nn.ensemble import Ensemble
from d2gcn_pl.nn.network import Network
from d2gcn_pl.nn.trees import Trees
from d2gcn_pl.training.module import D2GCNModule

Fit = Callable[[Network, Predictor, Batches, float], None]


@singledispatch
def fit_network(network: Network, predictor: Predictor, batches: Batches, deadline: float) -> None:
    """Fit the few parameters of the network's ``classify``, with the task's own loss."""
    graph, parameters = batches.graph, [each for each in network.parameters() if each.requires_grad]
    ((h, y),) = _last_states(predictor, batches, graph.splits["train"])
    optimizer = torch.optim.LBFGS(parameters, max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        size = sum(each.square().sum() for each in parameters)  # so that every fit is finite
        total = (predictor.task.losses(network.classify(h).float(), y).sum() + 0.01 * size) / len(y)
        total.backward()
        return total.detach()

    optimizer.step(loss)


@fit_network.register
def _(network: Trees, predictor: Predictor, batches: Batches, deadline: float) -> None:
    from d2gcn_pl.training import boosting  # scikit-learn is slow to import

    graph, seed = batches.graph, batches.seed
    boosting.fit_projection(network, graph, seed)
    seen = graph.splits["train"], graph.splits["val"]
    parts = (boosting.sample(nodes, boosting.MOST_ROWS, seed) for nodes in seen)
    train, val = _last_states(predictor, batches, *parts)
    with threadpool_limits(torch.get_num_threads(), "openmp"):
        boosting.grow(network, predictor.task, train, val, seed, deadline)


@fit_network.register
def _(network: Ensemble, predictor: Predictor, batches: Batches, deadline: float) -> None:
    raise InputError("An ensemble is made of tune's trials, and cannot be trained; run tune.")


def fit_directly(
    trainer: Trainer, module: D2GCNModule, data: GraphDataModule, fit: Fit = fit_network
) -> None:
    """In place of ``trainer.fit``: fit the network, and calibrate it on the validation nodes."""
    timers = [each for each in trainer.callbacks if isinstance(each, Timer)]  # type: ignore[attr-defined]
    seconds = min((timer.time_remaining() or 0 for timer in timers), default=math.inf)
    deadline = time.monotonic() + seconds
    trainer.strategy.connect(module)
    module.trainer = data.trainer = trainer
    trainer.datamodule = data  # type: ignore[attr-defined]
    module.setup("fit")
    trainer.precision_plugin.convert_module(module).to(trainer.strategy.root_device)
    predictor, batches = module.predictor, module.batches
    module.means.measured.fill_(
        module.model.uses_negatives
    )  # an ensemble's members bring their own
    with trainer.precision_plugin.forward_context():
        fit(module.model, predictor, batches, deadline)
        if len(val := batches.graph.splits["val"]):
            with predictor.evaluating():
                predictor.evaluate(batches.for_evaluation(val), batches.ranks, False, tuning=True)


def _last_states(
    predictor: Predictor, batches: Batches, *parts: Tensor
) -> list[tuple[Tensor, Tensor]]:
    """The last states and the labels of some sets of nodes. No state has seen its node's label."""
    with predictor.evaluating():
        h = predictor.predict(batches.for_evaluation(torch.cat(parts)))["embeddings"]
    device = batches.ranks.device
    return [(h[nodes].to(device), batches.graph.y[nodes].to(device)) for nodes in parts]
