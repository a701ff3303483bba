"""``suggest``. It takes the flags and configs of ``fit``."""

from pathlib import Path

from d2gcn_pl.cli.arguments import command_parser
from d2gcn_pl.data.suggestions import check_output, write_suggestions
from d2gcn_pl.inference.checkpoint import own_graph
from d2gcn_pl.inference.model import Model, load
from d2gcn_pl.inference.suggest.table import check_count, read_graph, suggestions
from d2gcn_pl.loading.module import DEFAULT_NEGATIVES
from d2gcn_pl.runs.config import RunConfig


def main(name: str, args: list[str]) -> None:
    parser = command_parser(name)
    parser.add_argument("--count", type=int, default=20, help="How many nodes to suggest.")
    parser.add_argument(
        "--output",
        type=str,
        default="to_label.csv",
        help="A .csv file. One in which a label has been filled in is never replaced.",
    )
    config, model = RunConfig.from_args(args, parser), None
    count, output = config.parsed.count, Path(config.parsed.output).expanduser()
    check_count(count)
    check_output(output)
    if config.ckpt_path is not None:
        config, model = with_checkpoint(config, config.ckpt_path, args)
    source = config.make_data().source
    graph = read_graph(source, (config.model if model is None else model.settings).needs_edges)
    table = suggestions(graph, source, count, model)
    write_suggestions(output, table)
    done = (
        f"Wrote {len(table):,} nodes to {output}. Fill in its label column, and keep it in the "
        "graph's folder, or give it to fit with --data.files.labels."
    )
    print(*graph.notes, done, sep="\n")


def with_checkpoint(given: RunConfig, path: str, args: list[str]) -> tuple[RunConfig, Model]:
    """Load the model, and parse again with its data settings as the defaults."""
    sampler = (given.data["negatives"] or DEFAULT_NEGATIVES)["class_path"]
    is_named = sampler != DEFAULT_NEGATIVES["class_path"]
    model, parser = load(path, given.model.network, sampler if is_named else None), given.parser
    stored = dict(model.data_settings)
    del stored["negatives"], stored["seed"]
    stored["graph"] = given.data["graph"] or own_graph(stored, "--data.graph")
    config = RunConfig.from_parsed(
        parser.parse(args, parser.parse_object({"data": stored})), parser
    )
    return config, model.with_data({"batch_size": config.data["batch_size"]})
