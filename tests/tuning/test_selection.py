import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from d2gcn_pl.search.tuning.selection import MOST_MEMBERS, choose, summed
from d2gcn_pl.search.tuning.validation import Validation
from tests.tasks.graphs import labelled, prepared


def models(signals, nodes, seed=0):
    """Logits whose errors are independent, and the nodes to judge them on."""
    generator = torch.Generator().manual_seed(seed)
    y = torch.randint(3, (nodes,), generator=generator)
    outputs = {
        number: signal * torch.eye(3)[y] + torch.randn(nodes, 3, generator=generator)
        for number, signal in enumerate(signals)
    }
    return outputs, Validation(prepared(labelled("classes", torch.arange(3))), y, "acc")


def test_good_models_are_combined_and_a_useless_one_is_left_out():
    outputs, validation = models([1, 0, 1, 1], 600)
    weights = choose(outputs, validation, [1])
    assert weights.keys() == {0, 2, 3}
    fresh, nodes = models([1, 0, 1, 1], 5000, seed=1)
    assert nodes.metric(summed(fresh, weights)) > nodes.metric(fresh[0]) + 0.1


def test_a_model_that_nothing_adds_to_wins_alone():
    outputs, validation = models([0, 3, 0], 600)
    assert choose(outputs, validation, [0]).keys() == {1}


def test_a_timid_model_counts_as_much_as_a_bold_one():
    outputs, validation = models([1, 1], 2000)
    weights = choose(outputs | {1: outputs[1] / 8}, validation, [0])
    assert weights[1] / weights[0] == pytest.approx(8, rel=0.4)


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_few_nodes_keep_the_default_among_many_equals(seed):
    outputs, validation = models([1] * 12, 20, seed)
    assert choose(outputs, validation, [0]).keys() == {0}


def test_few_nodes_do_not_keep_a_default_that_is_clearly_worse():
    outputs, validation = models([0, 4], 30)
    assert choose(outputs, validation, [0]).keys() == {1}


def test_an_ensemble_stays_small():
    outputs, validation = models([0.5] * 14, 200)
    assert 3 < len(choose(outputs, validation, [0])) <= MOST_MEMBERS


@pytest.mark.parametrize("nodes", [500, 40_000])
def test_a_difference_has_the_standard_error_of_paired_nodes(nodes):
    outputs, validation = models([1.5, 1], nodes)
    first, second = ((each.argmax(1) == validation.y).numpy() * 1.0 for each in outputs.values())
    value, error = validation.difference([(outputs[0], outputs[1])])
    assert value == pytest.approx(np.mean(first - second))
    assert error == pytest.approx(np.std(first - second) / nodes**0.5, rel=0.2)
