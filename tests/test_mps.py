"""On a stand-in for Apple's MPS, results must equal the CPU's."""

from importlib import import_module

import pytest
import torch
from pytorch_lightning.accelerators import CPUAccelerator
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch.testing import assert_close

from d2gcn_pl import D2GCNModule, ModelSettings, draw_negatives, mad
from d2gcn_pl.inference.smoothness import effective_rank
from d2gcn_pl.negatives import DPPSampler, MetropolisSampler, PageRankSampler, UniformSampler
from d2gcn_pl.tasks import Classes
from tests.mps_stand_in import DEVICE, MPSStandIn
from tests.small import data_module, quiet_trainer, random_data


@pytest.mark.parametrize("measure", [mad, effective_rank])
def test_smoothness(measure):
    x = random_data().x
    with MPSStandIn():
        measured = measure(x.to(DEVICE))
    assert measured == pytest.approx(measure(x), rel=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
def test_scores(classes):
    data = random_data(features=classes, classes=classes)
    with MPSStandIn():
        scores = Classes(ModelSettings()).score(data.x.to(DEVICE), data.y.to(DEVICE))
    assert scores.summary == Classes(ModelSettings()).score(data.x, data.y).summary


@pytest.mark.parametrize("kind", [DPPSampler, MetropolisSampler, PageRankSampler, UniformSampler])
def test_draw_negatives(kind):
    data = random_data()
    with MPSStandIn():
        negatives = draw_negatives(data.edge_index.to(DEVICE), data.x.to(DEVICE), 3, kind())
        assert negatives.device == DEVICE
        negatives = negatives.cpu()
    assert torch.equal(negatives, draw_negatives(data.edge_index, data.x, 3, kind()))


@pytest.mark.parametrize("sparse", [False, True])
def test_a_trainer_fits_tests_and_predicts(monkeypatch, sparse):
    def probabilities(device):
        torch.manual_seed(0)
        data = data_module(random_data(sparse=sparse))
        model = D2GCNModule(num_layers=2, dropout=0, input_dropout=0)
        strategy = SingleDeviceStrategy(device)
        trainer = quiet_trainer(max_epochs=3, strategy=strategy, inference_mode=False)
        trainer.fit(model, datamodule=data)
        model.load_best()
        trainer.test(model, datamodule=data, verbose=False)
        return trainer.predict(model, datamodule=data)[0]["probabilities"]

    expected, tensor, adam = probabilities("cpu"), torch.tensor, import_module("torch.optim.adam")
    # These three know the meta device by name. MPS has a fused Adam.
    monkeypatch.setattr(CPUAccelerator, "setup_device", lambda *_: None)
    monkeypatch.setattr(adam, "_device_dtype_check_for_fused", lambda *_: None)
    monkeypatch.setattr(torch, "tensor", lambda x, device=None, **k: tensor(x, **k).to(device))
    with MPSStandIn():
        actual = probabilities(DEVICE)
    assert_close(actual, expected)
