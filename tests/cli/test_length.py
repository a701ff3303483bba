"""When a run ends."""

import pytest
from torch import nn

from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.runs.fit import Run
from d2gcn_pl.training.selection import BestEpoch

FEW = {"data.split.per_class": 3, "data.split.val": 0}


@pytest.mark.parametrize(
    ("given", "epochs"),
    [
        ({}, 2000),
        ({"trainer.max_epochs": 1}, 1),
        ({"data.batch_size": 64}, 500),
        ({"model.patience": None}, 500),
        ({"model.monitor": "last"}, 500),
        ({"model.scheduler": "cosine"}, 500),
        ({"data.split.val": 0}, 500),
        (FEW | {"data.split.per_class": 11}, 500),
        (FEW | {"data.batch_size": 64}, 500),
        (FEW | {"model.stack": "plain"}, 500),
        (FEW | {"model.lr": 0.001}, 500),
        (FEW | {"model.consistency": 0}, 500),
        (FEW, 150),
    ],
)
def test_only_a_run_that_ends_itself_may_go_past_500_epochs(given, epochs):
    run = Run(RunConfig.from_settings({"data.graph": "synthetic"} | given))
    assert run.trainer.max_epochs == run.settings["trainer"]["max_epochs"] == epochs


def test_a_run_that_began_with_500_epochs_goes_on_with_them(tmp_path):
    given = {"data.graph": "synthetic", "trainer.max_steps": 1} | FEW
    there = given | {"trainer.default_root_dir": tmp_path}
    Run(RunConfig.from_settings(there | {"trainer.max_epochs": 500})).finish()
    for settings in (there, given | {"ckpt_path": str(tmp_path / "checkpoints/last.ckpt")}):
        assert Run(RunConfig.from_settings(settings)).trainer.max_epochs == 500


@pytest.mark.parametrize(
    ("loss_step", "score_step", "stops"), [(1e-4, 1e-5, True), (2e-3, 0, False), (0, 2e-4, False)]
)
def test_patience_ends_a_run_that_only_creeps_and_keeps_its_best(loss_step, score_step, stops):
    best, stopped = BestEpoch(), []
    for epoch in range(30):
        metrics = {"loss": 1 - loss_step * epoch, "r2": 0.5 + score_step * epoch}
        best.consider(metrics, "r2", nn.Identity(), epoch, epoch)
        stopped.append(best.is_out_of_patience(10))
    assert (any(stopped), best.epoch) == (stops, 29)
