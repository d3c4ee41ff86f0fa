"""Kernels whose parameters are settled, and the Gram matrices that they make of data."""
