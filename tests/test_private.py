"""These fail when a library changes one of the private or undocumented names that we use."""

import argparse
import ast
from pathlib import Path

import torch
from pytorch_lightning.callbacks import LambdaCallback
from sklearn.ensemble import HistGradientBoostingRegressor

from d2gcn_pl import D2GCNModule, private
from tests.small import data_module, quiet_trainer


def test_a_dumped_checkpoint_is_the_one_that_would_be_saved(tmp_path):
    (trainer := quiet_trainer(max_epochs=1)).fit(D2GCNModule(), data_module())
    trainer.save_checkpoint(tmp_path / "saved.ckpt")
    saved = torch.load(tmp_path / "saved.ckpt", weights_only=True)
    assert private.dump_checkpoint(trainer).keys() == saved.keys() > {"optimizer_states"}


def test_the_loops_progress_is_counted():
    seen = []

    def note(trainer, *_):
        private.uncount_resumed_epoch(trainer)  # which has nothing to do here
        seen.append((private.epochs_started(trainer), private.steps_done_in_epoch(trainer)))

    trainer = quiet_trainer(max_epochs=2, callbacks=[LambdaCallback(on_train_batch_end=note)])
    trainer.fit(D2GCNModule(), data_module(batch_size=20))
    assert seen == [(1, 1), (1, 2), (2, 1), (2, 2)]


def test_spawning_strategies_are_recognised():
    found = [
        private.spawns_processes(quiet_trainer(strategy=s)) for s in ("ddp_spawn", "ddp", "auto")
    ]
    assert found == [True, False, False]


def test_a_parsers_options_are_listed():
    (parser := argparse.ArgumentParser(add_help=False)).add_argument("--model.lr")
    assert private.option_names(parser) == ["model.lr"]


def test_no_other_file_reaches_into_a_trainer_or_a_parser():
    for file in Path(private.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute) and file.name != "private.py":
                is_foreign = ast.unparse(node.value).endswith(("trainer", "parser", "strategy"))
                assert not (is_foreign and node.attr.startswith(("_", "fit_loop"))), file


def test_boosted_trees_are_read():
    model = HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=1, learning_rate=1)
    start, rounds = private.boosted_trees(model.fit([[0], [2]], [1, 5]))
    ((first,), _) = rounds
    assert (start.tolist(), first["num_threshold"][0]) == ([3], 1)
    assert first["value"][[first["left"][0], first["right"][0]]].round(6).tolist() == [-2, 2]
