import errno
import os
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from tests.cli.conftest import TINY, weights

RUN = "--trainer.default_root_dir=run"


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--model.num_layer=3", "did you mean model.num_layers?"),
        ("--modle.lr=3", "did you mean model.lr?"),
        ("--model.stack=deep", "residual"),
        ("--model.num_layers=0", "num_layers is 0; it must be at least 1"),
        ("--model.lr=fast", "model.lr"),
        ("--data.graph=Corra", "did you mean Cora"),
        ("--data.graph=null", "set data.graph"),
        ("--data.negatives=Nonsense", "Nonsense"),
        ("--data.negatives.pool_size=65", "pool_size is 65; it must be between 1 and 64"),
        ("--data.split.train=2", "split.train"),
        ("--config=missing.yaml", "missing.yaml"),
        ("--format_version=4", "format_version"),
        ("--trainer.devices=2", "set --data.batch_size"),
        ("--trainer.accelerator=abacus", "abacus"),
        ("--model.lr=1e30", "diverged; lower model.lr"),
        ("--model.monitor=roc_auc", "needs two classes"),
        ("--data.negatives=uniform", "give null, DPPSampler"),
        ("--trainer.val_check_interval=9", "val_check_interval"),
        ("--trainer.limit_train_batches=0.5", "limit_train_batches"),
        ("--trainer.accumulate_grad_batches=0", "at least 1"),
        ("--trainer.strategy=ddp_spawn", "use ddp"),
        ("--seed_everything=-1", "seed_everything is -1"),
        ("--ckpt_path=missing.ckpt", "missing.ckpt"),
    ],
)
def test_a_bad_setting_gets_one_message(cli, flag, words):
    assert words in cli("fit", *TINY, flag, fails=True)


@pytest.mark.parametrize(
    ("text", "words"),
    [("model:\n  drop_out: 0.1\n", "did you mean model.dropout?"), ("model: [1\n", "line 1")],
)
def test_a_bad_config_gets_one_message(cli, text, words):
    Path("bad.yaml").write_text(text)
    assert words in cli("fit", *TINY, "--config=bad.yaml", fails=True)


def test_an_empty_section_gets_one_message(cli):
    Path("bad.yaml").write_text("data:\n  graph: synthetic\nmodel:\n")
    assert "model section" in cli("fit", "--config=bad.yaml", fails=True)


class Hostile:
    def __reduce__(self):
        return os.mkdir, ("made",)


def test_a_damaged_or_foreign_checkpoint_gets_one_message(cli):
    cli("fit", *TINY, RUN)
    path = Path("run/checkpoints/last.ckpt")
    whole, content = path.read_bytes(), torch.load(path, weights_only=True)
    at = whole.index(content["state_dict"]["model.encoder.weight"].numpy().tobytes())
    for damaged in (b"", b"text", whole[:2000], whole[:at] + b"flip" + whole[at + 4 :]):
        path.write_bytes(damaged)
        assert "is damaged" in cli("test", f"--ckpt_path={path}", fails=True)
    assert "is damaged" in cli("fit", *TINY, RUN, fails=True)
    for other, words in [
        (Hostile(), "more than tensors"),
        ({"state_dict": {}}, "not written by d2gcn_pl"),
        (content | {"d2gcn": {"version": 99}}, "version 99"),
    ]:
        torch.save(other, path)
        assert words in cli("predict", f"--ckpt_path={path}", fails=True)
    assert not Path("made").exists()
    assert "give --ckpt_path" in cli("test", fails=True)


def test_a_changed_config_is_refused_by_name_but_more_epochs_are_not(cli, tmp_path):
    cli("fit", *TINY, RUN)
    assert "model.lr was 0.01 and is now 0.1" in cli(
        "fit", *TINY, RUN, "--model.lr=0.1", fails=True
    )
    assert "max_epochs was 4" in cli("fit", *TINY, RUN, "--trainer.max_epochs=2", fails=True)
    assert "data.negatives was" in cli("fit", *TINY, RUN, "--data.negatives=null", fails=True)
    cli("fit", *TINY, RUN, "--trainer.max_epochs=7")
    cli("fit", *TINY, "--trainer.max_epochs=7", "--trainer.default_root_dir=direct")
    assert_close(weights(tmp_path / "run"), weights(tmp_path / "direct"), rtol=0, atol=0)


def test_fit_goes_on_from_a_named_checkpoint_or_says_why_not(cli, tmp_path):
    cli("fit", *TINY, RUN)
    flags = [*TINY, "--trainer.max_epochs=7"]
    cli("fit", *flags, "--trainer.default_root_dir=direct")
    last, best = (f"--ckpt_path=run/checkpoints/{name}.ckpt" for name in ("last", "best"))
    assert "model.lr is 0.1, but" in cli("fit", *flags, last, "--model.lr=0.1", fails=True)
    assert "already holds a run" in cli("fit", *flags, RUN, best, fails=True)
    for folder in ("elsewhere", "elsewhere", "run"):
        cli("fit", *flags, last, f"--trainer.default_root_dir={folder}")
        for name in ("last", "best"):
            assert_close(weights(tmp_path / folder, name), weights(tmp_path / "direct", name))


def test_a_changed_graph_is_not_resumed(cli):
    cli("convert", *TINY, "--output=store")
    cli("fit", *TINY, RUN, "--data.graph=store")
    cli("convert", *TINY, "--output=store", "--data.synthetic.seed=1")
    assert "graph has changed" in cli("fit", *TINY, RUN, "--data.graph=store", fails=True)


def test_a_failed_start_does_not_claim_the_folder(cli):
    cli("fit", *TINY, RUN, "--data.graph=Corra", fails=True)
    assert "Run folder: run" in cli("fit", *TINY, RUN)


def test_a_full_disk_leaves_the_last_checkpoint_whole(cli, monkeypatch):
    def fill_disk(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def checkpoints():
        return {path.name: path.read_bytes() for path in Path("run/checkpoints").iterdir()}

    cli("fit", *TINY, RUN)
    before = checkpoints()
    monkeypatch.setattr(Path, "write_bytes", fill_disk)
    assert "No space left" in cli("fit", *TINY, RUN, "--trainer.max_epochs=9", fails=True)
    assert checkpoints() == before
