"""``explain``."""

from pathlib import Path

from d2gcn_pl.cli.arguments import command_parser
from d2gcn_pl.cli.quick import parse_ids
from d2gcn_pl.cli.suggest import with_checkpoint
from d2gcn_pl.data.reasons import check_picture, check_table, write_reasons
from d2gcn_pl.errors import InputError
from d2gcn_pl.inference.explain.picture import MAX_PANELS
from d2gcn_pl.runs.config import RunConfig


def main(name: str, args: list[str]) -> None:
    parser = command_parser(name)
    parser.add_argument(
        "--nodes",
        type=str,
        help="The ids to explain, as '[id, ...]'. Without it, the model's columns are ranked.",
    )
    parser.add_argument(
        "--label", type=str, help="The class or label to explain. The default is the predicted one."
    )
    parser.add_argument(
        "--top",
        type=int | None,
        help="The most reasons of each kind for, and against (5), or the columns to rank (20).",
    )
    parser.add_argument(
        "--output",
        type=str,
        default="reasons.csv",
        help="A .csv file. Only an earlier output of explain is replaced.",
    )
    parser.add_argument(
        "--picture", type=str, help="A .png or .svg file. The default is the output's name as .png."
    )
    config = RunConfig.from_args(args, parser)
    given, output = config.parsed, Path(config.parsed.output).expanduser()
    if config.ckpt_path is None:
        raise InputError("explain needs a model; give --ckpt_path RUN/checkpoints/best.ckpt.")
    check_table(output)
    nodes = None if given.nodes is None else parse_ids(given.nodes)
    picture = Path(given.picture or output.with_suffix(".png")).expanduser()
    if nodes is not None:
        check_picture(picture)
    elif given.label is not None or given.picture is not None:
        raise InputError("--label and --picture are for the reasons of nodes; give --nodes too.")
    config, model = with_checkpoint(config, config.ckpt_path, args)
    model = model.with_data(vars(config.make_data().source))
    options = {} if given.top is None else {"top": given.top}
    if nodes is None:
        table, done = model.rank_columns(**options), f"Wrote the ranking to {output}."
    else:
        table = model.explain(nodes, label=given.label, picture=picture, **options)
        is_cut = len(table.drop_duplicates(["id", "label"])) > MAX_PANELS
        drawn = f"the first {MAX_PANELS}" if is_cut else "them"
        done = f"Wrote the reasons to {output}, and drew {drawn} in {picture}."
    write_reasons(output, table)
    print(*model.graph.notes, done, sep="\n")
