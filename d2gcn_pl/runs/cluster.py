"""Fitting in with whatever started this process: a shell, Lightning, torchrun or SLURM."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from typing import Any

import joblib
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment

from d2gcn_pl.errors import InputError


def join(trainer: Trainer) -> None:
    """Check the launch, and take this rank's share of the CPUs."""
    check_launch(trainer.num_devices, trainer.num_nodes, dict(os.environ))
    if "OMP_NUM_THREADS" not in os.environ:
        threads = min(threads_for_rank(trainer.num_devices), torch.get_num_threads())
        torch.set_num_threads(threads)
        if trainer.num_devices > 1:
            os.environ["OMP_NUM_THREADS"] = str(threads)  # for the ranks that Lightning starts
    if _started_by_lightning(trainer):
        threading.Thread(target=_end_with_parent, args=[os.getppid()], daemon=True).start()


def check_launch(devices: int, nodes: int, environment: dict[str, str]) -> None:
    """Refuse a launch whose processes would wait for ranks that nobody starts."""
    wanted = f"trainer.devices {devices} × trainer.num_nodes {nodes} needs {devices * nodes}"
    interactive = environment.get("SLURM_JOB_NAME") in ("bash", "interactive")
    if "TORCHELASTIC_RUN_ID" in environment:
        started, local = int(environment["WORLD_SIZE"]), int(environment["LOCAL_WORLD_SIZE"])
        if (started, local) != (devices * nodes, devices):
            raise InputError(
                f"torchrun started {started} processes, {local} on this node, but {wanted}; set "
                f"--trainer.devices {local} --trainer.num_nodes {started // local}."
            )
    elif "SLURM_NTASKS" in environment and not interactive:
        tasks, hosts = int(environment["SLURM_NTASKS"]), int(environment.get("SLURM_NNODES", nodes))
        if (tasks, hosts) != (devices * nodes, nodes):
            raise InputError(
                f"SLURM gives {tasks} tasks on {hosts} nodes, but {wanted}; make --ntasks-per-node "
                "equal trainer.devices, and --nodes equal trainer.num_nodes. For one process, use "
                "srun -N1 -n1."
            )
        in_script = environment.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in environment
        if tasks > 1 and in_script:
            raise InputError(f"Only one of the {tasks} tasks is running; start them with srun.")
    elif nodes > 1 and "MASTER_ADDR" not in environment:
        raise InputError(
            f"trainer.num_nodes is {nodes}, but nothing starts the other nodes; use torchrun or "
            "srun, or set MASTER_ADDR, MASTER_PORT and NODE_RANK on each."
        )


def refuse_together(trainer: Trainer, refusal: str | None) -> None:
    """Raise rank 0's ``refusal``, if it has one, on every rank, so that none waits for the others.

    Every rank must call this. It starts and connects the ranks, as ``Trainer.fit`` would.
    """
    strategy: Any = trainer.strategy
    if trainer.world_size > 1:
        others_run = (
            trainer.num_nodes > 1 or strategy.cluster_environment.creates_processes_externally
        )
        if others_run or refusal is None:
            strategy.launcher.launch(strategy.setup_environment, trainer=trainer)
            refusal = strategy.broadcast(refusal)
    if refusal is not None:
        raise InputError(refusal)


def threads_for_rank(devices: int) -> int:
    """A rank's CPUs: SLURM's grant, or its share of those that affinity and cgroups allow."""
    allowed = joblib.cpu_count()
    if granted := int(os.environ.get("SLURM_CPUS_PER_TASK", 0)):
        ranks_in_task = 1 if int(os.environ.get("SLURM_NTASKS", 1)) > 1 else devices
        return max(min(granted, allowed) // ranks_in_task, 1)
    return max(allowed // devices, 1)


def leave(trainer: Trainer, reason: signal.Signals) -> int:
    """After a stop at a safe point: requeue if SLURM asked for that, and return the exit status."""
    if trainer.is_global_zero:
        print(f"Stopped by {reason.name}; run the same command to resume.", file=sys.stderr)
        job = _slurm_job()
        if reason.name == "SIGUSR1" and job and shutil.which("scontrol"):
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            subprocess.run(["scontrol", "requeue", job], check=False)
    trainer.strategy.barrier()  # a launcher ends all ranks at the first exit
    # At any other status from a rank that Lightning started, its watcher kills rank 0.
    return 0 if _started_by_lightning(trainer) else 128 + reason


def _slurm_job() -> str | None:
    """This job's name for ``scontrol``. In an array, ``SLURM_JOB_ID`` may name all of its tasks."""
    array, task = (os.environ.get(f"SLURM_ARRAY_{name}_ID") for name in ("JOB", "TASK"))
    return f"{array}_{task}" if array and task else os.environ.get("SLURM_JOB_ID")


def _started_by_lightning(trainer: Trainer) -> bool:
    environment = getattr(trainer.strategy, "cluster_environment", None)
    return isinstance(environment, LightningEnvironment) and environment.local_rank() > 0


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)
