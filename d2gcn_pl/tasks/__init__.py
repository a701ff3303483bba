"""What is predicted for each node."""

from d2gcn_pl.tasks.classes import Classes
from d2gcn_pl.tasks.embeddings import Embeddings
from d2gcn_pl.tasks.multilabel import MultiLabel
from d2gcn_pl.tasks.regression import Regression
from d2gcn_pl.tasks.task import Task

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (Classes, MultiLabel, Regression, Embeddings)
}
"""Each task under the name that graphs and checkpoints record."""
