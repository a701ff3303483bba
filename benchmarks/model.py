"""The layer, evaluation and MAD, beside PyG and the dense definition."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GCNConv
from torch_geometric.utils import to_torch_csr_tensor

from benchmarks.epoch import peer_data
from benchmarks.harness import Row, Setup, isolated, seconds, versus
from benchmarks.peer import Loop
from benchmarks.samplers import SAMPLERS
from benchmarks.workflow import bare_trainer
from d2gcn_pl import D2GCNConv, D2GCNModule, GraphDataModule, draw_negatives, mad

WIDTH = 64


def layer(setup: Setup) -> list[Row]:
    names = setup.size(("Cora", "PubMed", "tolokers", "github_musae"), ("Cora",))
    return [_layer(setup, name) for name in setup.available(*names)]


def _layer(setup: Setup, name: str) -> Row:
    torch.manual_seed(0)
    graph = setup.graph(name)
    x, edges = torch.randn(graph.num_nodes, WIDTH, requires_grad=True), graph.adjacency.edge_index()
    ours, theirs, cached = (
        D2GCNConv(WIDTH, WIDTH),
        *(GCNConv(WIDTH, WIDTH, cached=c) for c in (0, 1)),
    )
    theirs.load_state_dict(ours.state_dict())
    torch.testing.assert_close(
        _passes(ours, x, edges), _passes(theirs, x, edges), atol=1e-3, rtol=0
    )
    negatives = draw_negatives(edges, x.detach(), sampler=SAMPLERS["DPP, global pool"]())
    inputs = {
        "ours": (ours, x, edges),
        "ours, with negatives": (ours, x, edges, negatives),
        "GCNConv": (theirs, x, edges),
        "GCNConv, sparse and cached": (cached, x, to_torch_csr_tensor(edges, size=len(x))),
    }
    ms = {f"{key} (ms)": 1e3 * seconds(partial(_passes, *args)) for key, args in inputs.items()}
    return {"graph": name, **ms, "ratio": ms["GCNConv (ms)"] / ms["ours, with negatives (ms)"]}


def _passes(conv: nn.Module, x: Tensor, *edges: Tensor) -> tuple[Tensor, Tensor]:
    """Forward and backward: the output, and the input's gradient."""
    out = conv(x, *edges)
    return out.detach(), torch.autograd.grad(out, [x, *conv.parameters()], x.detach())[0]


def evaluation(setup: Setup) -> list[Row]:
    return isolated(_evaluation, setup, setup.size("PubMed", "Cora"))


def _evaluation(setup: Setup, name: str) -> list[Row]:
    graph, model, trainer = setup.graph(name), D2GCNModule(), bare_trainer(max_epochs=2)
    trainer.fit(model, datamodule=GraphDataModule(graph))
    loop = Loop(peer_data(graph), model.hparams.num_layers, model.hparams.hidden_channels, False)
    peer = seconds(lambda: loop.accuracy(loop.logits(), loop.data.test))
    ways: dict[str, Callable[[], list]] = {
        way: partial(trainer.test, model, datamodule=data, verbose=False)
        for way, data in {
            "full-batch": GraphDataModule(graph),
            "layer by layer": GraphDataModule(graph, batch_size=1024),
        }.items()
    }
    torch.testing.assert_close(
        *(test()[0]["test/loss"] for test in ways.values()), atol=1e-4, rtol=0
    )
    return [
        {"graph": name, "evaluation": way} | versus(seconds(test, warmups=0), PyG=peer)
        for way, test in ways.items()
    ]


def mean_average_distance(setup: Setup) -> list[Row]:
    rows = []
    for count in setup.size((2000, 10_000), (200,)):
        x = torch.randn(count, WIDTH).relu()
        torch.testing.assert_close(mad(x), _dense_mad(x), atol=1e-4, rtol=0)
        times = versus(seconds(partial(mad, x)), dense=seconds(partial(_dense_mad, x)))
        rows.append({"rows": count} | times)
    return rows


def _dense_mad(x: Tensor) -> float:
    """From every pair's cosine, for rows that all differ."""
    unit = F.normalize(x)
    return float((unit @ unit.T).neg_().add_(1).sum(1).mean() / (len(x) - 1))
