"""What the Numba kernels share: compiling, threads, random numbers and vector lanes."""
