"""What every task must do. A new one needs its labels in ``tests/tasks/graphs.py``."""

import pytest

from d2gcn_pl.data.store import write_store
from d2gcn_pl.tasks import TASKS
from tests.contract.contract import check_contract, in_every_mode
from tests.tasks.graphs import KINDS, graph_of

LEARNED = {
    "classes": {"acc": 0.8},
    "rare class": {"average_precision": 0.7, "rare_f1": 0.6},
    "multilabel": {"average_precision": 0.8, "micro_f1": 0.7},
    "regression": {"r2": 0.6},
    "counts": {"r2": 0.4},
}


def test_every_task_is_covered():
    assert {graph_of(kind).task for kind in LEARNED} == TASKS.keys() - {"embeddings"}


@in_every_mode
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_the_contract(kind, mode, tmp_path):
    write_store(graph_of(kind), store := tmp_path / "store")
    epochs = 30 if "full batch" in mode else None  # whose steps score a quarter of the labels
    reported = check_contract([f"--data.graph={store}"], mode, tmp_path, epochs=epochs)
    for metric, least in LEARNED[kind].items():
        assert reported[f"test/{metric}"] > least
