"""A training step must not make the host wait for its device."""

from unittest.mock import Mock

import pytest
import torch
from pytorch_lightning import Callback
from torch.testing import assert_close

from d2gcn_pl import D2GCN, D2GCNModule, ModelSettings
from d2gcn_pl.loading.batches import Batches
from d2gcn_pl.loading.draws import Draws
from d2gcn_pl.negatives import device
from d2gcn_pl.nn.runner import last
from d2gcn_pl.ranks import Ranks
from d2gcn_pl.tasks import Classes
from d2gcn_pl.training.consistency import consistency_loss
from tests.small import data_module, quiet_trainer, states

META = torch.device("meta")


@pytest.mark.parametrize("stack", ["residual", "decoupled", "plain"])
@pytest.mark.parametrize("batch_size", [None, 16])
def test_a_step_reads_no_value_back(stack, batch_size):
    """Meta tensors have no values, so whatever would wait for a GPU raises."""
    data = data_module(batch_size=batch_size, num_neighbors=[3, 3])
    graph = data.graph
    if batch_size:
        batch = next(iter(data.train_dataloader())).to(META)
    else:
        batch = Batches(graph, None, 0, ranks=Ranks(device=META)).for_training(
            graph.splits["train"], 0
        )
    model = D2GCN(7, 5, 3, 2, stack, node_dropout=0.1).to(META)
    logits = model.classify(last(states(model, batch)))
    loss = consistency_loss(logits, logits.detach(), 4, 9)
    logits = logits if batch.rows is None else logits[batch.rows]
    (
        loss
        + Classes(ModelSettings(loss="focal", label_smoothing=0.1)).losses(logits, batch.y).sum()
    ).backward()
    assert all(parameter.grad.is_meta for parameter in model.parameters())


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("batch_size", [None, 16])
def test_lightnings_step_does_not_synchronise(accelerator, batch_size):
    set_mode = torch.cuda.set_sync_debug_mode if accelerator == "cuda" else Mock()

    class Strict(Callback):
        def on_train_batch_start(self, trainer, *_):
            set_mode("error" if trainer.current_epoch else "default")

        def on_train_batch_end(self, *_):
            set_mode("default")

    model = D2GCNModule(num_layers=2, consistency=None if batch_size else 1)
    trainer = quiet_trainer(accelerator=accelerator, max_epochs=3, callbacks=[Strict()])
    try:
        trainer.fit(model, datamodule=data_module(batch_size=batch_size))
    finally:
        set_mode("default")
    assert trainer.global_step == 3 * (3 if batch_size else 1)


def test_features_that_are_kept_on_the_device_are_gathered_there(monkeypatch):
    data = data_module(batch_size=16, num_neighbors=[3, 3], negatives=None)
    copy = data.graph.x + 1
    monkeypatch.setattr(Batches, "device_x", copy)
    for batch in data.train_dataloader():
        assert_close(batch.x, copy[batch.n_id])


def test_a_gpu_without_triton_leaves_the_draw_to_the_cpu(monkeypatch, caplog):
    """The GPU is a stand-in, whose copy of the features has no values to draw from."""
    monkeypatch.setattr(device, "triton_problem", lambda _: "Triton is not installed")
    device.drawing_device.cache_clear()
    data, ranks = data_module(), Ranks(device=torch.device("cuda", 0))
    draws = Draws(data.graph, data.sampler, data.seed, 1, ranks, lambda: data.graph.x.to(META))
    for epoch in range(2):
        assert torch.equal(draws.for_epoch(epoch).indices, data.draws.for_epoch(epoch).indices)
    device.drawing_device.cache_clear()
    assert caplog.messages == ["Negatives are drawn on the CPU, because Triton is not installed."]
