import os
import signal
import subprocess
import sys

import pandas as pd
import psutil
import pytest
import torch
from torch.testing import assert_close

from tests.cli.conftest import TINY, metrics, weights
from tests.cli.jobs import PATIENCE, Job, free_port, has_ended, wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="starts ranks as Linux does"),
]

# One plain step a batch, so weights differ by just the gradients. 121 training nodes leave a last
# batch of one, and so a rank with none.
EXACT = [
    *TINY,
    "--data.synthetic.num_nodes=202",
    "--data.synthetic.num_classes=2",
    "--data.split.train=0.6",
    "--data.batch_size=40",
    "--data.num_neighbors=3",
    "--model.optimizer=sgd",
    "--model.lr=0.5",
    "--model.dropout=0",
    "--model.input_dropout=0",
    "--model.learn_omega=true",
    "--model.shared_weights=false",
    "--trainer.max_epochs=2",
]


def on(accelerator, ranks):
    if accelerator == "cuda" and torch.cuda.device_count() < ranks:
        pytest.skip(f"needs {ranks} GPUs")
    return f"--trainer.accelerator={accelerator}"


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_give_the_answers_of_one_process(accelerator, ranks, tmp_path):
    device, spy = on(accelerator, ranks), "--trainer.callbacks+=tests.cli.jobs.KeepNegatives"
    one, many = tmp_path / "one", tmp_path / "many"
    for job in [
        Job(one, "fit", *EXACT, device, spy),
        Job(many, "fit", *EXACT, device, spy, ranks=ranks),
    ]:
        job.succeeds()
    for epoch in range(2):
        expected = torch.load(one / f"negatives-{epoch}-0.pt")
        for rank in range(ranks):
            assert torch.equal(torch.load(many / f"negatives-{epoch}-{rank}.pt"), expected)
    assert_close(weights(many), weights(one), rtol=0, atol=1e-5)

    best = f"--ckpt_path={one}/checkpoints/best.ckpt"
    Job(scored := tmp_path / "scored", "test", best, device, ranks=ranks).succeeds()
    expected = {key: value for key, value in metrics(one).items() if key.startswith("test/")}
    assert metrics(scored) == pytest.approx(expected, rel=1e-5)
    for count in (1, ranks):
        output = f"--output={tmp_path}/{count}.csv"
        Job(scored, "predict", best, device, output, "--embeddings", ranks=count).succeeds()
    tables = [pd.read_csv(tmp_path / f"{count}.csv") for count in (1, ranks)]
    pd.testing.assert_frame_equal(*tables, atol=1e-5)


def test_more_ranks_than_seed_nodes_with_workers_and_no_negatives(tmp_path):
    flags = [*EXACT, "--data.synthetic.num_nodes=12", "--data.synthetic.mean_degree=3"]
    flags += ["--data.batch_size=2", "--data.negatives=null", "--data.num_workers=1"]
    Job(one := tmp_path / "one", "fit", *flags, workers="spawn").succeeds()
    Job(many := tmp_path / "many", "fit", *flags, ranks=3).succeeds()
    assert_close(weights(many), weights(one), rtol=0, atol=1e-5)


def start(log, *args):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}
    with log.open("a") as file:
        return subprocess.Popen([sys.executable, *args], stdout=file, stderr=file, env=environment)


def test_two_torchrun_nodes_train_together(tmp_path):
    launcher = ["-m", "torch.distributed.run", "--nnodes=2", "--nproc_per_node=1"]
    launcher += ["--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    command = ["-m", "d2gcn_pl", "fit", *EXACT, "--trainer.num_nodes=2"]
    command += [f"--trainer.default_root_dir={tmp_path}/two"]
    log = tmp_path / "two.log"
    nodes = [start(log, *launcher, f"--node_rank={node}", *command) for node in range(2)]
    assert [node.wait(PATIENCE) for node in nodes] == [0, 0], log.read_text()
    Job(tmp_path / "one", "fit", *EXACT).succeeds()
    assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("rank", "number", "status"), [(0, "SIGTERM", 143), (0, "SIGKILL", -9), (1, "SIGKILL", None)]
)
def test_under_lightnings_launcher_a_signal_to_one_rank_ends_all(tmp_path, rank, number, status):
    endless = ["--trainer.max_epochs=-1", "--model.patience=null", "--model.lr=0.01"]
    flags = [*EXACT, *endless, "--trainer.devices=2", f"--trainer.default_root_dir={tmp_path}/run"]
    first = start(log := tmp_path / "run.log", "-m", "d2gcn_pl", "fit", *flags)
    try:
        wait_until((tmp_path / "run/checkpoints/last.ckpt").exists, log)
        ranks = [psutil.Process(first.pid), *psutil.Process(first.pid).children()]
        ranks[rank].send_signal(getattr(signal, number))
        assert first.wait(60) == status if status else first.wait(60) != 0
        wait_until(lambda: has_ended(ranks[1].pid), log)
    finally:
        first.kill()


@pytest.mark.parametrize("rank", [0, 1])
def test_a_dead_rank_ends_the_job_within_a_minute(tmp_path, rank):
    endless = ["--trainer.max_epochs=-1", "--model.patience=null", "--model.lr=0.01"]
    job = Job(tmp_path / "run", "fit", *EXACT, *endless, ranks=2).training()
    statuses = job.send(signal.SIGKILL, slice(rank, rank + 1)).statuses(seconds=60)
    assert statuses[1 - rank] not in (0, None)
