"""Labels that are pure noise cannot be predicted, and test labels change nothing."""

from dataclasses import replace

import pandas as pd
import pytest
import torch
from torch.testing import assert_close

import d2gcn_pl
from d2gcn_pl.nn import STACKS
from d2gcn_pl.search.tuning.journal import Journal
from tests.cli.conftest import weights
from tests.ensembles import QUIET
from tests.tasks.graphs import graph_of

BATCHING = pytest.mark.parametrize("batch_size", [None, pytest.param(50, marks=pytest.mark.slow)])
NODES = 600


def noise(seed):
    """Half of the nodes are test nodes, and only their labels depend on ``seed``."""
    graph, part = graph_of("classes", NODES), torch.arange(NODES) % 6
    y, other = (
        torch.randint(3, (NODES,), generator=torch.Generator().manual_seed(each))
        for each in (0, seed)
    )
    masks = {"train": part < 2, "val": part == 2, "test": part > 2}
    splits = {name: mask.nonzero()[:, 0] for name, mask in masks.items()}
    return replace(graph, y=other.where(masks["test"], y), splits=splits)


def check_both(train, settings, tmp_path):
    """Train on two graphs that differ only in their test labels."""
    first, second = (
        train(noise(seed), QUIET | settings | {"trainer.default_root_dir": tmp_path / str(seed)})
        for seed in (1, 2)
    )
    for model in (first, second):
        assert model.metrics["test/acc"] == pytest.approx(1 / 3, abs=0.09)  # 3.3 standard errors
    assert first.metrics["test/loss"] != second.metrics["test/loss"]
    assert first.settings == second.settings
    assert_close(weights(first.folder, "best"), weights(second.folder, "best"), rtol=0, atol=0)
    predicted = (each.predict().filter(regex="^(label$|p_)") for each in (first, second))
    pd.testing.assert_frame_equal(*predicted, check_exact=True)


@BATCHING
@pytest.mark.parametrize("stack", [s for s in STACKS if s != "ensemble"])
def test_every_stack(stack, batch_size, tmp_path):
    settings = {"model.stack": stack, "data.batch_size": batch_size, "model.num_layers": 2}
    settings |= {"model.hidden_channels": 16, "model.lr": 0.05, "trainer.max_epochs": 8}
    if stack in ("residual", "decoupled"):
        settings["model.label_inputs"] = True
    check_both(d2gcn_pl.fit, settings, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [None, 50])
def test_tune(batch_size, tmp_path):
    def train(graph, settings):
        return d2gcn_pl.tune(graph, settings, minutes=600, workers=1, trials=20)

    check_both(train, {"data.batch_size": batch_size, "trainer.max_epochs": 4}, tmp_path)
    first, second = (
        [
            replace(each, seconds=0, allowed=0)
            for each in Journal(tmp_path / name / "trials").entries()
        ]
        for name in "12"
    )
    assert first == second
    assert {each.role for each in first} >= {"recipe", "variation", "control", "repeat"}
    assert all(each.has_model for each in first)
