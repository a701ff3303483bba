"""On a stand-in for Apple's MPS, results must equal the CPU's."""

import pytest
import torch

from d2gcn_pl import draw_negatives, mad
from d2gcn_pl.inference.smoothness import effective_rank
from d2gcn_pl.negatives import DPPSampler, MetropolisSampler, PageRankSampler, UniformSampler
from d2gcn_pl.ranks import ALONE
from d2gcn_pl.tasks.scores import Scores
from tests.mps_stand_in import DEVICE, MPSStandIn
from tests.small import random_data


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
        scores = Scores(data.x.to(DEVICE), data.y.to(DEVICE), ALONE)
    assert scores.summary() == Scores(data.x, data.y, ALONE).summary()


@pytest.mark.parametrize("kind", [DPPSampler, MetropolisSampler, PageRankSampler, UniformSampler])
def test_draw_negatives(kind):
    data = random_data()
    with MPSStandIn():
        negatives = draw_negatives(data.edge_index.to(DEVICE), data.x.to(DEVICE), 3, kind())
        assert negatives.device == DEVICE
        negatives = negatives.cpu()
    assert torch.equal(negatives, draw_negatives(data.edge_index, data.x, 3, kind()))
