"""Cholesky factorisation by panels: in half the memory of LAPACK's, and open to Ctrl-C."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from gramian._runtime import tuning
from gramian._types import Float64, Floats


class PanelCholesky:
    """The factor U of A = U' U, as panels of rows that start on the diagonal.

    Panels are in Fortran order, so BLAS works in place on any range of their columns.

    Parameters
    ----------
    size : int
    panel_of : callable
        Takes a slice of rows and returns ``A[rows, rows.start:]``, new and in Fortran order.
    on_progress : callable
        Takes the number of rows that are factored.

    Raises
    ------
    numpy.linalg.LinAlgError
        If A is indefinite, or singular within rounding.
    """

    def __init__(
        self, size: int, panel_of: Callable[[slice], Floats], on_progress: Callable[[int], None]
    ) -> None:
        self._panels = [(rows, panel_of(rows)) for rows in tuning.batches(size, tuning.PANEL_ROWS)]
        self._dtype = self._panels[0][1].dtype
        blas: Any = get_blas_funcs(("gemm", "trsm"), dtype=self._dtype)
        self._gemm, self._trsm = blas
        potrf: Any = get_lapack_funcs("potrf", dtype=self._dtype)
        noise = 16 * np.sqrt(size) * np.finfo(self._dtype).eps
        for number, (rows, panel) in enumerate(self._panels):
            height = len(panel)
            least_pivots = noise * panel.diagonal()
            for above, factored in self._panels[:number]:
                part = factored[:, rows.start - above.start :]
                self._gemm(-1, part[:, :height], part, 1, panel, trans_a=True, overwrite_c=True)
            _, failure = potrf(panel[:, :height], overwrite_a=True)
            if failure or not (panel.diagonal() ** 2 > least_pivots).all():
                raise np.linalg.LinAlgError("The matrix is not positive definite.")
            if rows.stop < size:
                self._trsm(1, panel[:, :height], panel[:, height:], trans_a=True, overwrite_b=True)
            on_progress(rows.stop)

    def whiten(self, R: Float64) -> Floats:
        """Return R times the inverse of U, in Fortran order."""
        Z = np.array(R, self._dtype, order="F")
        for rows, panel in self._panels:
            square, rest = panel[:, : len(panel)], panel[:, len(panel) :]
            self._trsm(1, square, Z[:, rows], side=1, overwrite_b=True)
            if rest.size:
                self._gemm(-1, Z[:, rows], rest, 1, Z[:, rows.stop :], overwrite_c=True)
        return Z

    def __call__(self, V: Float64) -> Float64:
        """Return the inverse of A times V."""
        Z = self.whiten(V.T)  # transposed, so that a range of V's rows is contiguous for BLAS
        for rows, panel in reversed(self._panels):
            square, rest = panel[:, : len(panel)], panel[:, len(panel) :]
            if rest.size:
                later = Z[:, rows.stop :]
                self._gemm(-1, later, rest, 1, Z[:, rows], trans_b=True, overwrite_c=True)
            self._trsm(1, square, Z[:, rows], side=1, trans_a=True, overwrite_b=True)
        return np.asarray(Z.T, np.float64)
