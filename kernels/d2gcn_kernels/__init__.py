"""Log-determinants of small matrices, and exact draws from determinantal point processes (DPPs).

Every operation works on a batch, with Triton on CUDA and with threaded Numba on the CPU. It imports
the compiler that it needs on first use.

Shapes use the same letters throughout. A batch has B problems, each of at most n items, of which k
are drawn. A graph has N nodes with F features.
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
