import numba
import pytest

from d2gcn_kernels.cpu import compiler


def double(x):
    return 2 * x


@pytest.fixture
def notices(caplog, monkeypatch, tmp_path):
    """What a new process with this test's cache would say as it calls ``double``."""
    monkeypatch.setattr(compiler, "_CACHE_FOLDER", str(tmp_path))

    def call(compile, *values):
        monkeypatch.setattr(compiler._NOTICE, "_is_given", False)
        caplog.clear()
        function = compile(double)
        assert [function(value) for value in values] == [2 * value for value in values]
        return caplog.messages

    return call


def test_compiling_is_announced_once_and_loading_is_not(notices):
    (notice,) = notices(compiler.kernel, 1, 1.5)
    assert "Compiling" in notice
    assert notices(compiler.kernel, 1, 1.5) == []


def test_other_peoples_functions_are_not_announced(notices):
    assert notices(numba.njit, 1) == []


def test_only_rank_zero_announces(notices, monkeypatch):
    monkeypatch.setattr("torch.distributed.is_initialized", lambda: True)
    monkeypatch.setattr("torch.distributed.get_rank", lambda: 1)
    assert notices(compiler.kernel, 1) == []
