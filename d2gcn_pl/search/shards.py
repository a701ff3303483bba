"""Dividing a sweep's trials into shards, so that several jobs can run them."""

import re
from collections.abc import Mapping

from d2gcn_pl.errors import InputError


def own_shard(given: str | None, environment: Mapping[str, str]) -> slice:
    """Return the slice of the trials that this process runs.

    It is the shard that ``--shard I/N`` names, if that is ``given``. Otherwise it is this task's
    shard in a SLURM job array, or all the trials outside one.
    """
    if given is not None:
        match = re.fullmatch(r"(\d+)/(\d+)", given)
        if not match or int(match[1]) >= int(match[2]):
            raise InputError(f"--shard is {given!r}; give I/N with 0 ≤ I < N, such as 0/4.")
        return slice(int(match[1]), None, int(match[2]))
    if "SLURM_ARRAY_TASK_ID" not in environment:
        return slice(None)
    task, first, last, step, count = (
        int(environment.get(f"SLURM_ARRAY_TASK_{name}", 1))
        for name in ("ID", "MIN", "MAX", "STEP", "COUNT")
    )
    tasks = range(first, last + 1, step)
    if len(tasks) != count or task not in tasks:
        raise InputError(
            "The job array's task numbers have gaps, so some trials would never run; use "
            "--array=0-N, or give each task its --shard."
        )
    return slice(tasks.index(task), None, count)
