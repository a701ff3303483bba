"""Tools that the Numba kernels share: compilation, threads, random numbers and SIMD vectors."""
