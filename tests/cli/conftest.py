import json
import signal

import pytest
import torch

from d2gcn_pl.cli.main import main

TINY = [
    "--data.graph=synthetic",
    "--data.synthetic.num_nodes=200",
    "--model.num_layers=2",
    "--model.hidden_channels=20",
    "--trainer.accelerator=cpu",
    "--trainer.max_epochs=4",
]


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, in an empty folder. Returns its output, or its one error."""
    monkeypatch.chdir(tmp_path)
    terminate = signal.getsignal(signal.SIGTERM)

    def run(*args, fails=False):
        status = main([str(arg) for arg in args])
        out, err = capsys.readouterr()
        assert status == int(fails), err
        if not fails:
            return out
        assert "Traceback" not in err
        (message,) = [line for line in err.splitlines() if line.startswith("error: ")]
        assert err.endswith(f"{message}\n")
        return message

    yield run
    signal.signal(signal.SIGTERM, terminate)


def metrics(run):
    """A run's figures, without those that are times."""
    figures = json.loads((run / "metrics.json").read_text())
    return {key: value for key, value in figures.items() if key != "seconds_per_epoch"}


def weights(run, name="last"):
    return torch.load(run / "checkpoints" / f"{name}.ckpt", weights_only=True)["state_dict"]
