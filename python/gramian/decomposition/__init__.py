"""Kernel principal component analysis.

`_kernel_pca` is the public interface. `_spectrum` picks the cheapest way to the eigenpairs of a
`_centred_gram`: one of the factorisations in `_direct`, or `_iterative`, which steers block
Lanczos. `_pre_images` leads from scores back to rows.
"""

from gramian.decomposition._kernel_pca import KernelPCA, rbf_kernel_pca

__all__ = ["KernelPCA", "rbf_kernel_pca"]
