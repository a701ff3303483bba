"""``inspect``. It takes the flags and configs of ``fit``."""

from pathlib import Path
from typing import Any

import torch

from d2gcn_pl.cli.quick import parse_quickly
from d2gcn_pl.data.files.names import keys
from d2gcn_pl.data.findings import check_replaceable, findings, write_findings
from d2gcn_pl.data.report import describe
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.negatives import DPPSampler, Sampler
from d2gcn_pl.settings import ModelSettings
from d2gcn_pl.training.memory import (
    MINI_BATCH_FLAGS,
    SMALLER_MODEL,
    full_batch_bytes,
    memory_bytes,
    weight_bytes,
)

_FULL_BATCH_NODES = 500_000  # past this, one update an epoch learns too slowly


def main(name: str, args: list[str]) -> None:
    given = parse_quickly(args, _add_options)
    sampler: Sampler | None = DPPSampler()
    if given is not None and given["data"].get("graph") is not None:
        source, model, output = (
            Source.from_settings(given["data"]),
            ModelSettings(),
            given["output"],
        )
    else:
        from d2gcn_pl.cli.arguments import command_parser  # these two load Lightning
        from d2gcn_pl.runs.config import RunConfig

        _add_options(parser := command_parser(name))
        config = RunConfig.from_args(args, parser)
        data, model, output = config.make_data(), config.model, config.parsed.output
        source, sampler = data.source, data.sampler
    if output := output and Path(output).expanduser():
        check_replaceable(output)
    graph = load_graph(source, None, model.needs_edges)
    if output:
        write_findings(findings(graph, sorted(keys(source.files.ignore_columns))), output)
    model = model.sized_for(graph).updated({"out_channels": graph.num_classes or 1})
    with torch.device("cpu" if model.network else "meta"):  # ours need no memory to be counted
        network = model.build_network()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    needed, available = full_batch_bytes(graph, network, model, sampler), memory_bytes(device)
    if len(graph.splits["train"]) == 0:
        advice = "No node has a training label, so this graph can be predicted on but not fitted."
    elif needed < 0.7 * available and graph.num_nodes <= _FULL_BATCH_NODES:
        advice = "Suggested: full-batch, which is the default."
    elif weight_bytes(network, model) >= 0.7 * available:
        advice = f"Most of the memory goes to the model's weights, so {SMALLER_MODEL}."
    else:
        advice = f"Suggested: mini-batches, with {MINI_BATCH_FLAGS}"
    print(
        describe(graph),
        f"\nFull-batch training ({model.num_layers} layers of width {model.hidden_channels}) needs "
        f"about {needed / 1e6:,.0f} MB; the {device.type} device has {available / 1e6:,.0f} MB.",
        advice,
        sep="\n",
    )


def _add_options(parser: Any) -> None:
    parser.add_argument(
        "--output",
        type=str | None,
        help="A .json file for the findings. Only an earlier report of inspect is replaced.",
    )
