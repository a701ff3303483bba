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
        (FEW | {"model.bands": 4}, 500),
        (FEW | {"model.optimizer": "sgd"}, 500),
        (FEW | {"optimizer": "Adam", "optimizer.lr": 1e-4}, 500),
        (FEW, 150),
    ],
)
def test_only_a_run_that_ends_itself_may_go_past_500_epochs(given, epochs):
    run = Run(RunConfig.from_settings({"data.graph": "synthetic"} | given))
    assert run.trainer.max_epochs == run.settings["trainer"]["max_epochs"] == epochs


@pytest.mark.parametrize(("began", "epochs"), [(None, 150), (500, 500), (160, 500)])
def test_a_run_on_few_labels_is_never_shortened_when_it_goes_on(tmp_path, began, epochs):
    def limit(settings):
        return Run(RunConfig.from_settings(given | settings)).trainer.max_epochs

    given = {"data.graph": "synthetic", "trainer.max_steps": 1} | FEW
    there, last = {"trainer.default_root_dir": tmp_path}, tmp_path / "checkpoints/last.ckpt"
    Run(RunConfig.from_settings(given | there | {"trainer.max_epochs": began})).finish()
    assert limit(there) == limit({"ckpt_path": str(last)}) == epochs
    assert limit({"ckpt_path": str(last.rename(tmp_path / "copy.ckpt"))}) == 500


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
