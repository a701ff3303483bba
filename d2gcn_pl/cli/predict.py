"""``predict``."""

from pathlib import Path

from d2gcn_pl.cli.arguments import command_parser
from d2gcn_pl.runs.restored import Restored


def main(name: str, args: list[str]) -> None:
    parser = command_parser(name)
    parser.add_argument(
        "--output",
        type=str,
        default="predictions.csv",
        help="A .csv or .parquet file. Only an earlier output of predict is replaced.",
    )
    parser.add_switch(
        "--embeddings",
        "Add the last graph layer's output as columns: logits, except in residual and gat.",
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
    run = Restored(args, parser)
    given = run.config.parsed
    output = Path(given.output).expanduser()
    table = run.predict(output, given.embeddings, given.top, given.rank_by, given.coverage)
    if run.trainer.is_global_zero:
        order = f", by highest {table.rank_by}" if table.top else ""
        line = f"Wrote {len(table):,} predictions to {output}{order}"
        print(*run.data.graph.notes, line, sep="\n")
