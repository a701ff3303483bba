"""``predict``. It starts Lightning only for flags that need a trainer or a run's whole config."""

from pathlib import Path
from typing import Any

from d2gcn_pl.cli.quick import overlaid, parse_ids, parse_quickly
from d2gcn_pl.data.predictions import check_output, write_predictions
from d2gcn_pl.inference.checkpoint import own_graph
from d2gcn_pl.inference.model import load
from d2gcn_pl.inference.table import PredictionTable


def main(name: str, args: list[str]) -> None:
    given = parse_quickly(args, _add_options)
    if given is None or given["ckpt_path"] is None:
        return _with_trainer(name, args)
    output, request = _request(given)
    model = load(given["ckpt_path"])
    check_output(output)
    data = overlaid(model.data_settings, given["data"])
    if given["data"].get("graph") is None:
        data["graph"] = own_graph(data, "--data.graph")
    table, chunks = model.with_data(data)._predictions(None, **request)
    write_predictions(output, chunks)
    return _report(table, output)


def _with_trainer(name: str, args: list[str]) -> None:
    from d2gcn_pl.cli.arguments import command_parser
    from d2gcn_pl.runs.restored import Restored

    _add_options(parser := command_parser(name))
    run = Restored(args, parser)
    output, request = _request(run.config.parsed)
    table = run.predict(output, **request)
    if run.trainer.is_global_zero:
        _report(table, output)


def _add_options(parser: Any) -> None:
    parser.add_argument(
        "--output",
        type=str,
        default="predictions.csv",
        help="A .csv or .parquet file. Only an earlier output of predict is replaced.",
    )
    parser.add_argument(
        "--nodes", type=str, help="Write only the nodes with these ids, given as '[id, ...]'."
    )
    parser.add_argument(
        "--embeddings",
        type=bool,
        nargs="?",
        const=True,
        default=False,
        help="Add the last graph layer's output as columns: logits, except in residual and gat.",
    )
    parser.add_argument(
        "--top", type=int | None, help="Write only this many nodes, the riskiest first."
    )
    parser.add_argument(
        "--rank_by",
        type=str | None,
        help="The column that --top sorts by, such as p_<class> or disagreement. The default is "
        "the probability of the rarer of two classes, or the predicted number.",
    )
    parser.add_argument(
        "--coverage",
        type=float | None,
        help="Add a set of labels, or an interval, that holds the truth with this probability.",
    )


def _request(given: Any) -> tuple[Path, dict[str, Any]]:
    request = {name: given[name] for name in ("top", "rank_by", "coverage")}
    request["nodes"] = None if given["nodes"] is None else parse_ids(given["nodes"])
    return Path(given["output"]).expanduser(), request | {"with_embeddings": given["embeddings"]}


def _report(table: PredictionTable, output: Path) -> None:
    order = f", by highest {table.rank_by}" if table.top else ""
    print(*table.graph.notes, f"Wrote {len(table):,} predictions to {output}{order}", sep="\n")
