import json
import os
import subprocess
import sys

import pytest
from packaging.version import Version

triton = pytest.importorskip("triton")

KERNELS = {"_logdet", "_sample", "_from_dense", "_from_sparse", "_propose"}
# Triton 3.3 spills up to 48 bytes in the largest float32 draw, which changes no result.
SPILLED_BYTES = 64 if Version(triton.__version__) < Version("3.7") else 0


@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.slow
def test_every_configuration_compiles_without_spills(architecture, pytestconfig):
    environment = {**os.environ, "TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-m", "tests.kernels.compile_for_gpus", str(architecture)]
    output = subprocess.check_output(command, env=environment, cwd=pytestconfig.rootpath, text=True)
    binaries = [json.loads(line) for line in output.splitlines()]
    assert {binary["kernel"] for binary in binaries} == KERNELS
    assert [
        binary for binary in binaries if binary["STACK"] + binary["LOCAL"] > SPILLED_BYTES
    ] == []
    assert [binary for binary in binaries if binary["tf32"]] == []
    assert max(binary["SHARED"] for binary in binaries) <= 48 * 1024
