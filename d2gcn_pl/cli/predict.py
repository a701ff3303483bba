"""``predict``."""

from pathlib import Path
from typing import cast

import torch
from pytorch_lightning.cli import LightningArgumentParser

from d2gcn_pl.data.predictions import check_output, write_predictions
from d2gcn_pl.errors import InputError
from d2gcn_pl.runs.parser import add_switch
from d2gcn_pl.runs.restored import Restored


class _Predict(Restored):
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_arguments_to_parser(parser)
        parser.add_argument(
            "--output",
            type=str,
            default="predictions.csv",
            help="A .csv or .parquet file. Only an earlier output of predict is replaced.",
        )
        add_switch(
            parser,
            "--embeddings",
            "Add the last graph layer's output as columns: logits, unless the stack is residual.",
        )


def main(name: str, args: list[str]) -> None:
    command = _Predict(name, args)
    model, data, output = (
        command.model,
        command.datamodule,
        Path(command.config.output).expanduser(),
    )
    check_output(output)
    if command.config.trainer.limit_predict_batches == 0:
        raise InputError("trainer.limit_predict_batches is 0, so nothing would be predicted.")
    trainer = command.restore()
    (own,) = cast(list[dict[str, torch.Tensor]], trainer.predict(model, datamodule=data))
    probabilities = data.ranks.concatenate(own["probabilities"])
    embeddings = data.ranks.concatenate(own["embeddings"]) if command.config.embeddings else None
    if trainer.is_global_zero:
        write_predictions(output, data.graph, model.class_names, probabilities, embeddings)
        print(*data.graph.notes, f"Wrote {len(probabilities):,} predictions to {output}", sep="\n")
