"""The model is the moving average of the weights that it would have had without one."""

import pytest
import torch
from pytorch_lightning.callbacks import LambdaCallback, ModelCheckpoint
from torch.nn.utils import parameters_to_vector
from torch.testing import assert_close

from d2gcn_pl import D2GCNModule
from tests.small import data_module, quiet_trainer


def weights(module):
    return parameters_to_vector(module.parameters()).detach().clone()


@pytest.mark.parametrize("batch_size", [None, 12])
def test_the_model_and_its_checkpoints_hold_the_average(batch_size, tmp_path):
    def train(averaging, callback):
        torch.manual_seed(0)
        module = D2GCNModule(8, 2, "relational", averaging=averaging)
        trainer = quiet_trainer(
            max_steps=14, callbacks=[callback], enable_checkpointing=True, default_root_dir=tmp_path
        )
        trainer.fit(module, data_module(batch_size=batch_size))
        return module

    path, expected = [], []
    train(0, LambdaCallback(on_train_batch_end=lambda _, module, *__: path.append(weights(module))))
    for step, latest in enumerate(path):
        decay = min(0.4, step / (step + 10))
        expected.append(decay * expected[-1] + (1 - decay) * latest if step else latest)

    saving = ModelCheckpoint(tmp_path / "kept", "{step}", every_n_train_steps=5, save_top_k=-1)
    assert_close(weights(train(0.4, saving)), expected[-1])
    assert_close(
        weights(D2GCNModule.load_from_checkpoint(tmp_path / "kept/step=10.ckpt")), expected[9]
    )
