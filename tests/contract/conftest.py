import pytest

from d2gcn_pl.loading import batch

pytest.register_assert_rewrite("tests.contract.contract")


@pytest.fixture(autouse=True)
def several_chunks(monkeypatch):
    monkeypatch.setattr(batch, "CHUNK_NODES", 70)
