import joblib
import pytest

from d2gcn_pl.errors import InputError
from d2gcn_pl.runs.cluster import check_launch, threads_for_rank

TORCHRUN = {"TORCHELASTIC_RUN_ID": "x", "WORLD_SIZE": "8", "LOCAL_WORLD_SIZE": "4"}
SLURM = {"SLURM_NTASKS": "8", "SLURM_NNODES": "2", "ENVIRONMENT": "BATCH", "SLURM_STEP_ID": "0"}


@pytest.mark.parametrize(
    ("devices", "nodes", "environment", "words"),
    [
        (1, 1, TORCHRUN, "--trainer.devices 4 --trainer.num_nodes 2"),
        (8, 1, TORCHRUN, "--trainer.devices 4 --trainer.num_nodes 2"),
        (2, 2, SLURM, "8 tasks on 2 nodes"),
        (8, 1, SLURM, "8 tasks on 2 nodes"),
        (2, 1, {"SLURM_NTASKS": "1"}, "--ntasks-per-node"),
        (2, 1, {"SLURM_NTASKS": "2", "ENVIRONMENT": "BATCH"}, "srun"),
        (1, 2, {}, "nothing starts the other nodes"),
    ],
)
def test_a_launch_that_would_hang_is_refused(devices, nodes, environment, words):
    check_launch(4, 2, TORCHRUN)
    check_launch(4, 2, SLURM)
    with pytest.raises(InputError, match=words):
        check_launch(devices, nodes, environment)


@pytest.mark.parametrize(
    ("environment", "threads"),
    [
        ({}, 8),
        ({"SLURM_CPUS_PER_TASK": "6", "SLURM_NTASKS": "4"}, 6),
        ({"SLURM_CPUS_PER_TASK": "12", "SLURM_NTASKS": "1"}, 3),  # torchrun inside one task
    ],
)
def test_four_ranks_share_the_allowed_cpus(monkeypatch, environment, threads):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 32)
    monkeypatch.setattr("os.environ", environment)
    assert threads_for_rank(4) == threads
