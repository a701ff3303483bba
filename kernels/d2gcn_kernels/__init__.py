"""Small determinants and exact DPP draws: Triton on CUDA, threaded Numba on the CPU.

Shapes use one set of letters: B problems of at most n items, of which k are drawn, and N nodes
with F features. An operation loads its compiler on first use.
"""

from d2gcn_kernels.availability import triton_problem
from d2gcn_kernels.cosine import Features, cosine_kernel
from d2gcn_kernels.determinant import logdet
from d2gcn_kernels.dpp import sample_k_dpp
from d2gcn_kernels.seeds import derive_seed
from d2gcn_kernels.selection import sample_pools, sample_strangers

__all__ = [
    "Features",
    "cosine_kernel",
    "derive_seed",
    "logdet",
    "sample_k_dpp",
    "sample_pools",
    "sample_strangers",
    "triton_problem",
]
