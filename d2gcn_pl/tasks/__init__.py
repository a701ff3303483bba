"""What is predicted for each node."""

from d2gcn_pl.tasks.classes import Classes
from d2gcn_pl.tasks.task import Task

TASKS: dict[str, type[Task]] = {task.name: task for task in [Classes]}
"""Each task under the name that checkpoints record."""
