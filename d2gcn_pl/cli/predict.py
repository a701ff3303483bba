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
    run = Restored(args, parser)
    output = Path(run.config.parsed.output).expanduser()
    count = run.predict(output, run.config.parsed.embeddings)
    if run.trainer.is_global_zero:
        print(*run.data.graph.notes, f"Wrote {count:,} predictions to {output}", sep="\n")
