"""Compile every Triton kernel for one GPU architecture, with no GPU, and print what each uses.

Run as ``python -m tests.kernels.compile_for_gpus 90``, without the interpreter. The real launchers
are called at every size, so the configurations are exactly those that they use.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from d2gcn_kernels import Features
from d2gcn_kernels.cosine.gpu import cosine_kernel
from d2gcn_kernels.determinant.gpu import logdet
from d2gcn_kernels.dispatch import MAX_TRITON_SIZE
from d2gcn_kernels.dpp.gpu import sample
from d2gcn_kernels.selection.proposals import Candidates, propose

CUOBJDUMP = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"


def call_every_launcher():
    x = torch.eye(3)
    csr = x.to_sparse_csr()
    narrow = torch.sparse_csr_tensor(csr.crow_indices().int(), csr.col_indices().int(), x.diag())
    for n in range(1, MAX_TRITON_SIZE + 1):
        members = torch.zeros((n, n), dtype=torch.int32)
        sizes = members[0]
        for dtype in (torch.float32, torch.float64):
            matrices = torch.zeros((n, n, n), dtype=dtype)
            logdet(matrices, sizes)
            sample(matrices, sizes, sizes, seed=2**62)
            sample(matrices, None, sizes, seed=1)
        for rows in (x, x.half(), csr, narrow):
            cosine_kernel(Features(rows), members, sizes)
        for num_nodes in (0, n):
            candidates = Candidates(members, sizes.long(), sizes, sizes.long(), num_nodes)
            propose(candidates, sizes, n, range(n, 2 * n), n)


def compile_all(architecture):
    """Each distinct binary that the launchers ask for, with its constants."""
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: GPUTarget("cuda", architecture, 32),
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
        )
    )
    binaries = {}
    run = triton.JITFunction.run

    def compile_only(self, *args, grid, warmup, **options):
        binary = run(self, *args, grid=grid, warmup=True, **options)
        binaries[binary.hash] = binary, {"dtype": str(args[0].dtype), **options}

    triton.JITFunction.run = compile_only
    call_every_launcher()
    return binaries.values()


def resources(binary):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(binary.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([CUOBJDUMP, "-res-usage", file.name], text=True)
    used = {key: int(value) for key, value in re.findall(r"(REG|STACK|LOCAL):(\d+)", usage)}
    return {**used, "SHARED": binary.metadata.shared, "tf32": "tf32" in binary.asm["ptx"]}


if __name__ == "__main__":
    for binary, options in compile_all(int(sys.argv[1])):
        print(json.dumps({"kernel": binary.name, **options, **resources(binary)}))
