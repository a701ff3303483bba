import pytest
import torch
from pytorch_lightning import Callback
from torch.testing import assert_close

from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.runs.fit import Run
from d2gcn_pl.training import checkpoints
from tests.cli.conftest import TINY


class EveryEpoch(Callback):
    """Has Lightning save each validation's checkpoint at once, and may fail in the fourth epoch."""

    def __init__(self, folder, fails):
        self.folder, self.fails = folder, fails

    def on_validation_end(self, trainer, module):
        if trainer.state.fn == "fit":
            path = self.folder / f"{trainer.current_epoch}.ckpt"
            trainer.save_checkpoint(path, weights_only=False)

    def on_train_batch_end(self, trainer, *args):
        if self.fails and trainer.current_epoch == 3:
            raise ZeroDivisionError


@pytest.mark.usefixtures("cli")
@pytest.mark.parametrize("fails", [False, True])
def test_a_best_checkpoint_written_late_is_that_of_its_epoch(tmp_path, monkeypatch, fails):
    monkeypatch.setattr(checkpoints, "_COST_SHARE", 1e-9)  # so only the first epoch is due
    flags = ["--model.lr=0.1", "--model.monitor=loss", "--model.patience=3"]
    run = Run(
        RunConfig.from_args(
            [*TINY, *flags, "--trainer.max_epochs=99", "--trainer.default_root_dir=run"]
        )
    )
    run.trainer.callbacks.append(EveryEpoch(tmp_path, fails))
    if fails:
        with pytest.raises(ZeroDivisionError):
            run.finish()
    else:
        run.finish()
    epoch = run.module.best.epoch
    assert 0 < epoch < run.trainer.current_epoch
    best, expected = (torch.load(name) for name in ("run/checkpoints/best.ckpt", f"{epoch}.ckpt"))
    assert_close(best["state_dict"], expected["state_dict"], rtol=0, atol=0)
    states = [checkpoint["optimizer_states"][0]["state"] for checkpoint in (best, expected)]
    assert_close(*states, rtol=0, atol=0)
    for key in ("epoch", "global_step", "loops", "lr_schedulers", "hyper_parameters"):
        assert best[key] == expected[key]
