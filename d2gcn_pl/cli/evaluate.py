"""``validate`` and ``test``."""

from d2gcn_pl.cli.restored import Restored
from d2gcn_pl.cli.run_folder import RunFolder
from d2gcn_pl.cli.summary import figures_of, summary


def main(name: str, args: list[str]) -> None:
    command = Restored(name, args)
    trainer = command.restore()
    evaluate = trainer.validate if name == "validate" else trainer.test
    evaluate(command.model, datamodule=command.datamodule, verbose=False)
    if not trainer.is_global_zero:
        return
    figures = figures_of(command.model)
    print(*command.datamodule.graph.notes, *summary(figures), sep="\n")
    if folder := _destination(command):
        folder.record(figures)
        print(f"Wrote {folder.metrics}")
    else:
        print("To keep these figures, give --trainer.default_root_dir.")


def _destination(command: Restored) -> RunFolder | None:
    """The folder that was named, or else the checkpoint's own run if these are its figures."""
    if root := command.config.trainer.default_root_dir:
        return RunFolder(root)
    own = RunFolder(command.path.absolute().parent.parent)
    known = command.model.provenance
    same_graph = known is not None and known.is_of(command.datamodule.graph)
    is_its_result = same_graph and command.same_data and command.path.name == "best.ckpt"
    return own if is_its_result and own.config.exists() else None
