from functools import cache

import pytest

from tests.serving.cases import CASES


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Gives the model of a case."""
    return cache(lambda name: CASES[name].fit(tmp_path_factory.mktemp("run")))
