"""A checkpoint, ready to be scored or to predict under a trainer."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import torch

from d2gcn_pl.class_paths import reading_checkpoint
from d2gcn_pl.data.predictions import check_output, write_predictions
from d2gcn_pl.errors import InputError
from d2gcn_pl.inference.checkpoint import (
    load_weights,
    own_graph,
    read_checkpoint,
    stored_settings,
)
from d2gcn_pl.inference.compatibility import check_same_model
from d2gcn_pl.inference.table import PredictionTable
from d2gcn_pl.migrations import FORMAT_KEY
from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.runs.parser import Parser
from d2gcn_pl.runs.trainer import build_trainer
from d2gcn_pl.runs.warm_start.settings import may_import
from d2gcn_pl.tasks import TASKS
from d2gcn_pl.training.checkpoint_format import SafeCheckpointIO
from d2gcn_pl.training.checkpoints import Resumable


class Restored:
    """The checkpoint's settings are the defaults, and flags may change the data and the trainer.

    Attributes:
        is_as_trained: whether the data settings, the precision and the network's code are still
            the checkpoint's.
    """

    def __init__(self, args: Sequence[str], parser: Parser) -> None:
        given = parser.parse([arg for arg in args if arg != "--print_config"])
        if given.ckpt_path is None:
            raise InputError("No model was given; give --ckpt_path RUN/checkpoints/best.ckpt.")
        self.path = Path(given.ckpt_path).expanduser()
        self.checkpoint = checkpoint = read_checkpoint(self.path)
        model = stored_settings(checkpoint, given.model.network)
        data = dict(checkpoint["datamodule_hyper_parameters"])
        if given.data.graph is None:
            data["graph"] = own_graph(data, "--data.graph")
        keeps_sampler = may_import(data["negatives"], given.data.negatives)
        saved = {
            "seed_everything": data.pop("seed"),
            "model": model.plain() | {"network_args": {}},  # in which the parser would find classes
            "data": data if keeps_sampler else data | {"negatives": None},
            "trainer": {"precision": checkpoint[FORMAT_KEY]["precision"]},
        }
        before = RunConfig.from_parsed(parser.parse_object(saved), parser)
        after = RunConfig.from_parsed(parser.parse(args, before.parsed.clone()), parser)
        arguments = model.network_args | after.model.network_args
        check_same_model(model, replace(after.model, network_args=arguments))
        self.config = replace(after, model=model)
        self.is_as_trained = keeps_sampler and _data_settings(before) == _data_settings(after)

        with reading_checkpoint(["negatives", "network"] if given.model.network else ["negatives"]):
            self.module, self.data = self.config.make_modules()
        self.module.on_load_checkpoint(checkpoint)
        load_weights(self.module, checkpoint)
        self.is_as_trained &= self.module.state.network_digest == self.module.model.digest
        self.trainer = build_trainer(
            after.trainer_arguments(),
            self.data,
            [Resumable(None)],
            SafeCheckpointIO(),
            logger=False,
        )
        self.data.read_as(checkpoint[FORMAT_KEY]["provenance"]["schema"], model.needs_edges)

    def predict(
        self,
        output: Path,
        with_embeddings: bool,
        top: int | None = None,
        rank_by: str | None = None,
        coverage: float | None = None,
        nodes: list[str] | None = None,
    ) -> PredictionTable:
        """Write the predictions, and return what describes them."""
        check_output(output)
        if self.config.trainer["limit_predict_batches"] == 0:
            raise InputError("trainer.limit_predict_batches is 0, so nothing would be predicted.")
        module = self.module
        assert module.provenance is not None
        task = TASKS[module.state.task](module.settings, module.fitted)
        table = PredictionTable(
            self.data.graph, task, module.provenance, nodes, top, rank_by, coverage
        )
        results = self.trainer.predict(module, datamodule=self.data)
        (own,), ranks = cast(list[dict[str, torch.Tensor]], results), self.data.ranks
        outputs = ranks.concatenate(own["outputs"])
        embeddings = ranks.concatenate(own["embeddings"]) if with_embeddings else None
        if self.trainer.is_global_zero:
            write_predictions(output, table.chunks(outputs, embeddings))
        return table


def _data_settings(config: RunConfig) -> tuple[Any, ...]:
    return config.data, config.seed, config.trainer["precision"]
