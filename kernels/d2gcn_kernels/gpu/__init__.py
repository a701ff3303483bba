"""Tools that the Triton kernels share: launching, random numbers and tiles of small matrices."""
