"""Known labels help their neighbours, and never reach their own node's prediction."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback
from torch.testing import assert_close

from d2gcn_pl import D2GCNModule, GraphDataModule
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.data.synthetic import SyntheticOptions
from d2gcn_pl.errors import InputError
from tests.small import quiet_trainer
from tests.tasks.graphs import KINDS, graph_of

BATCHING = pytest.mark.parametrize("batch_size", [None, 64])


def trained(graph, batch_size=None, epochs=4, **settings):
    torch.manual_seed(0)
    model = D2GCNModule(16, 2, **{"stack": "relational"} | settings)
    quiet_trainer(max_epochs=epochs).fit(model, GraphDataModule(graph, batch_size=batch_size))
    return model


def outputs(model, graph, batch_size=None):
    return quiet_trainer().predict(model, GraphDataModule(graph, batch_size=batch_size))[0][
        "outputs"
    ]


def relabelled(graph, nodes):
    y = graph.y.clone()
    y[nodes] = 1 - y[nodes] if graph.task == "multilabel" else (y[nodes] == 0).to(y.dtype)
    return replace(graph, y=y)


def communities(**options):
    return load_graph(Source("synthetic", synthetic=SyntheticOptions(600, 10, 4, 3, **options)))


@BATCHING
@pytest.mark.parametrize("kind", KINDS)
def test_a_training_nodes_label_changes_others_predictions_but_not_its_own(kind, batch_size):
    graph = graph_of(kind, 120)
    model, node = trained(graph, batch_size), graph.splits["train"][0]
    before, after = (outputs(model, g, batch_size) for g in (graph, relabelled(graph, node)))
    assert_close(after[node], before[node], rtol=0, atol=0)
    assert not torch.allclose(after, before, atol=1e-5)


@BATCHING
def test_test_labels_change_no_weight_and_no_prediction(batch_size):
    graph = graph_of("rare class", 120)
    other = relabelled(graph, graph.splits["test"])
    first, second = trained(graph, batch_size), trained(other, batch_size)
    assert_close(second.state_dict(), first.state_dict(), rtol=0, atol=0)
    assert_close(outputs(second, other), outputs(first, graph), rtol=0, atol=0)


@BATCHING
@pytest.mark.parametrize("stack", ["relational", "residual"])
def test_labels_of_pure_noise_stay_at_chance_even_in_training(stack, batch_size):
    """Without features to memorise, a training loss below chance could only come from a leak."""
    graph = communities()
    graph = replace(graph, x=torch.ones(600, 1), y=graph.y[torch.randperm(600)])
    model = trained(graph, batch_size, 25, stack=stack, label_inputs=True)
    hits = outputs(model, graph).argmax(1) == graph.y
    assert all(hits[nodes].float().mean() < 0.5 for nodes in graph.splits.values())


def test_labels_help_and_the_model_also_works_without_them():
    graph = communities(homophily=0.8, noise=2.5)
    blank = replace(graph, y=graph.y * 0 - 1, splits=dict.fromkeys(graph.splits, torch.arange(0)))
    held_out = torch.cat([graph.splits["val"], graph.splits["test"]])

    def accuracy(model, graph_shown):
        return (outputs(model, graph_shown).argmax(1) == graph.y)[held_out].float().mean()

    model, control = (trained(graph, None, 80, label_inputs=on) for on in (True, False))
    assert accuracy(model, graph) > accuracy(control, graph) + 0.05
    assert accuracy(model, blank) > accuracy(control, graph) - 0.07


def test_no_label_that_is_scored_on_a_grown_graph_is_an_input():
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame({"id": [f"n{i}x{i**2}" for i in range(200)], "f": rng.normal(size=200)})
    nodes["label"] = rng.choice(["a", "b"], 200)
    edges = pd.DataFrame(rng.choice(nodes["id"], (900, 2)), columns=["source", "target"])
    first = nodes[:120], edges[edges.isin(set(nodes["id"][:120])).all(axis=1)]
    model, data = trained(first), GraphDataModule((nodes, edges))
    seen = []
    note = LambdaCallback(on_test_batch_start=lambda trainer, module, batch, *_: seen.append(batch))
    quiet_trainer(callbacks=[note]).test(model, data, verbose=False)
    (batch,) = seen
    assert (batch.labels >= 0).sum() == 72
    assert len(batch.rows) == 128
    assert (batch.labels[batch.rows] == -1).all()


def test_other_stacks_refuse_label_inputs():
    with pytest.raises(InputError, match="label_inputs needs one of the stacks"):
        D2GCNModule(stack="sage", label_inputs=True)
