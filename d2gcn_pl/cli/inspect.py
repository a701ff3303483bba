"""``inspect``. It takes the flags and configs of ``fit``."""

import torch

from d2gcn_pl.cli.parser import Command
from d2gcn_pl.data.report import describe
from d2gcn_pl.training.memory import MINI_BATCH_FLAGS, full_batch_bytes, memory_bytes

_FULL_BATCH_NODES = 500_000  # past this, one update an epoch learns too slowly


def main(name: str, args: list[str]) -> None:
    command = Command(name, args)
    graph, sampler, model = (
        command.datamodule.graph,
        command.datamodule.sampler,
        command.config.model,
    )
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    capacity = sampler.capacity if sampler else 0
    needed = full_batch_bytes(graph, model.num_layers, model.hidden_channels, capacity)
    available = memory_bytes(device)
    suits_full_batch = needed < 0.7 * available and graph.num_nodes <= _FULL_BATCH_NODES
    print(
        describe(graph),
        f"\nFull-batch training ({model.num_layers} layers of width {model.hidden_channels}) needs "
        f"about {needed / 1e9:,.2f} GB; the {device.type} device has {available / 1e9:,.1f} GB.",
        "Suggested: full-batch, which is the default."
        if suits_full_batch
        else f"Suggested: mini-batches, with {MINI_BATCH_FLAGS}",
        sep="\n",
    )
