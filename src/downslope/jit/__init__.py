"""Compiled kernels: when they pay, how they are made and cached, and the SIMD types that they use."""
