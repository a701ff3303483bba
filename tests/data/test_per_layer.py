"""Algorithm 3: a draw at every layer, from that layer's input."""

import pytest
import torch

from d2gcn_pl import D2GCN, D2GCNModule
from d2gcn_pl.errors import InputError
from d2gcn_pl.negatives import DPPSampler, MetropolisSampler, PageRankSampler, UniformSampler
from d2gcn_pl.nn.runner import last
from tests.small import data_module, dense, normalised, quiet_trainer, random_data, states


def recording(sampler):
    """Makes the sampler keep the rows, the seed and the result of each draw."""
    draw, sampler.calls = sampler.draw, []

    def recorded(graph, features, seed, nodes=None):
        negatives = draw(graph, features, seed, nodes)
        sampler.calls.append((features.x, seed, negatives.edge_index()))
        return negatives

    sampler.draw = recorded
    return sampler


def fitted(sampler, epochs=2, **settings):
    torch.manual_seed(0)
    model = D2GCNModule(8, 3, **{"stack": "plain", "monitor": "last"} | settings)
    data, trainer = data_module(negatives=sampler, per_layer=True), quiet_trainer(max_epochs=epochs)
    trainer.fit(model, datamodule=data)
    return trainer, model, data


@pytest.mark.parametrize("kind", [DPPSampler, MetropolisSampler])
def test_each_layer_is_the_dense_equation_on_a_draw_from_its_own_input(kind):
    graph, sampler = random_data(), recording(kind())
    model = D2GCN(7, 8, 3, 3, "plain", omega=0.7, shared_weights=False).eval()
    (batch,) = data_module(graph, negatives=sampler, per_layer=True).train_dataloader()
    found, h = last(states(model, batch)), graph.x
    for conv, (rows, _, drawn) in zip(model.convs, sampler.calls, strict=True):
        torch.testing.assert_close(rows, h)
        near, far = normalised(dense(graph.edge_index, 60), dense(drawn, 60))
        out = near @ conv.lin(h) - 0.7 * far @ conv.neg_lin(h) + conv.bias
        h = out.relu()
    torch.testing.assert_close(found, out)
    gradients = (torch.autograd.grad(y.square().sum(), model.parameters()) for y in (found, out))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_the_residual_stack_draws_from_its_encoded_rows():
    graph, sampler, model = random_data(), recording(DPPSampler()), D2GCN(7, 8, 3, 2, "residual")
    (batch,) = data_module(graph, negatives=sampler, per_layer=True).train_dataloader()
    first, _ = states(model.eval(), batch)
    hidden = [rows for rows, _, _ in sampler.calls if rows.shape[1] == 8]
    torch.testing.assert_close(hidden, [model.encode(graph.x), first])


def test_training_draws_afresh_and_evaluation_repeats():
    sampler = recording(DPPSampler())
    trainer, model, data = fitted(sampler, epochs=3)
    assert len({seed for _, seed, _ in sampler.calls}) == 3 * 3 + 3  # 3 epochs, and validation
    first, second = (trainer.test(model, datamodule=data, verbose=False) for _ in range(2))
    assert first == second
    torch.testing.assert_close(
        fitted(DPPSampler(), epochs=3)[1].state_dict(), model.state_dict(), rtol=0, atol=0
    )


@pytest.mark.parametrize("kind", [UniformSampler, PageRankSampler])
def test_a_sampler_that_reads_no_rows_still_gives_each_layer_its_own_draw(kind):
    graph, sampler = random_data(), recording(kind())
    (batch,) = data_module(graph, negatives=sampler, per_layer=True).train_dataloader()
    last(states(D2GCN(7, 8, 3, 3, "plain"), batch))
    assert all(torch.equal(rows, graph.x) for rows, _, _ in sampler.calls)
    assert len({tuple(drawn[0].tolist()) for _, _, drawn in sampler.calls}) == 3


def test_divergence_is_reported_as_such():
    with pytest.raises(InputError, match="training has diverged"):
        fitted(DPPSampler(), omega=1e30)


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [({"batch_size": 8}, "batch_size null"), ({"redraw_every": 2}, "redraw_every 1")],
)
def test_what_it_cannot_go_with_is_refused_with_the_remedy(settings, remedy):
    with pytest.raises(InputError, match=remedy):
        data_module(per_layer=True, **settings)
