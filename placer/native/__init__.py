"""Compilation with numba, and the LLVM intrinsics that kernels use."""
