import pytest

from d2gcn_pl.search import workers
from tests.cli.jobs import CONTEXT


@pytest.fixture
def forked(monkeypatch):
    """Workers that start without importing anything."""
    monkeypatch.setattr(workers.multiprocessing, "get_context", lambda method: CONTEXT)
