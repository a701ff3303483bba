"""The learned curve of each feature."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from d2gcn_pl import ModelSettings
from d2gcn_pl.errors import InputError
from d2gcn_pl.nn.bands import Bands


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(1, 9))
def test_each_curve_interpolates_between_the_quantiles(seed, count):
    torch.manual_seed(seed)
    sample, x = torch.randn(200, 3).exp(), 3 * torch.randn(50, 3)
    (bands := Bands(3, 1, count)).fit(sample)
    torch.nn.init.normal_(bands.weight)

    expected = np.zeros(50)
    for feature, rises in enumerate(bands.weight[0].detach().numpy()):
        knots = np.quantile(sample[:, feature], np.linspace(0, 1, count + 1))
        expected += np.interp(x[:, feature], knots, np.r_[0, rises.cumsum()] - rises.sum() / 2)
    assert_close(bands(x)[:, 0], torch.from_numpy(expected).float(), atol=1e-4, rtol=1e-4)


def test_a_feature_keeps_its_bands_and_a_constant_one_gets_them_later():
    sample = torch.stack([torch.arange(9.0), torch.ones(9)], 1)
    (bands := Bands(2, 1, 2)).fit(sample)
    assert bands.slopes.tolist() == [[0.25, 0.25], [0, 0]]
    bands.fit(sample.flip(1) * 2)
    assert bands.slopes.tolist() == [[0.25, 0.25], [0.125, 0.125]]


def test_input_dropout_leaves_the_curves_unbiased():
    torch.manual_seed(0)
    network = ModelSettings(
        2, 1, "relational", in_channels=1, out_channels=2, bands=4
    ).build_network()
    network.fit_inputs(lambda: torch.linspace(0, 2, 9)[:, None])
    torch.nn.init.ones_(network.bands.weight)
    network.input_dropout, x = 0.5, torch.full([20_000, 1], 1.6)
    assert_close(network.encode(x).mean(0), network.eval().encode(x)[0], atol=0.05, rtol=0)


def test_other_stacks_refuse_bands():
    with pytest.raises(InputError, match="bands needs the relational stack"):
        ModelSettings(stack="residual", bands=4)
