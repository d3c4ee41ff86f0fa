"""Routines on arrays and operators. They know nothing of kernels."""
