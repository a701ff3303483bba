"""The model is the moving average of the weights that it would have had without one."""

import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback, ModelCheckpoint
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

from d2gcn_pl import D2GCNModule
from d2gcn_pl.training.averaging import WeightAverage
from tests.small import data_module, quiet_trainer


def weights(module):
    return parameters_to_vector(module.parameters()).detach().clone()


@pytest.mark.parametrize(("batch_size", "together"), [(None, 1), (12, 1), (9, 2)])
def test_the_model_and_its_checkpoints_hold_the_average(batch_size, together, tmp_path):
    def train(averaging, callback):
        torch.manual_seed(0)
        module = D2GCNModule(8, 2, "relational", averaging=averaging)
        trainer = quiet_trainer(
            max_steps=14,
            callbacks=[callback],
            enable_checkpointing=True,
            default_root_dir=tmp_path,
            accumulate_grad_batches=together,
        )
        trainer.fit(module, data_module(batch_size=batch_size))
        return module

    path, expected = [], []
    train(0, LambdaCallback(on_train_batch_end=lambda _, module, *__: path.append(weights(module))))
    for step, latest in enumerate(path[together - 1 :: together]):
        decay = min(0.4, step / (step + 10))
        expected.append(decay * expected[-1] + (1 - decay) * latest if step else latest)

    saving = ModelCheckpoint(tmp_path / "kept", "{step}", every_n_train_steps=5, save_top_k=-1)
    assert_close(weights(train(0.4, saving)), expected[-1])
    assert_close(
        weights(D2GCNModule.load_from_checkpoint(tmp_path / "kept/step=10.ckpt")), expected[9]
    )


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_a_loss_without_labels_has_the_same_targets_after_resuming(precision, tmp_path):
    def train(epochs, checkpoint=None):
        torch.manual_seed(0)
        module = D2GCNModule(8, 2, "relational", dropout=0, input_dropout=0, contrast=1)
        trainer = quiet_trainer(max_epochs=epochs, precision=precision)
        trainer.fit(module, data_module(), ckpt_path=checkpoint)
        trainer.save_checkpoint(tmp_path / f"{epochs}.ckpt")
        return weights(module)

    train(3)
    assert torch.equal(train(5, tmp_path / "3.ckpt"), train(5))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_average_reaches_weights_that_have_settled(dtype):
    weight = torch.ones(1, dtype=dtype)
    average = WeightAverage([weight], 0.98, [])
    for step in range(1000, 1400):
        average.start_step(step)
        weight.fill_(1.125)
        average.end_step(step + 1)
    assert weight.item() == pytest.approx(1.125, abs=1e-3)
