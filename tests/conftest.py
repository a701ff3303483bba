import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from d2gcn_pl.private import repair_pyg_layers

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real graphs, each in <Name>/raw."""
    folder = os.environ.get("D2GCN_TEST_DATA")
    if not folder:
        pytest.skip("set D2GCN_TEST_DATA to a folder of real graphs")
    return Path(folder)


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["D2GCN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def no_inherited_seed():
    """seed_everything leaves its seed in the environment, where data modules read it."""
    for name in ("PL_GLOBAL_SEED", "PL_SEED_WORKERS"):
        os.environ.pop(name, None)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def accelerator(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return request.param


@pytest.fixture(autouse=True, scope="session")
def pygs_layers_can_be_built():
    """They are the reference here."""
    repair_pyg_layers()
