"""A kernel on some of the columns."""

from dataclasses import dataclass
from typing import Any

from gramian._gram.specification import Specification
from gramian._gram.table import Table
from gramian.kernels._base import Kernel, check_part


@dataclass(eq=False, repr=False)
class Columns(Kernel):
    """A kernel on some columns, given by positions, a data frame's names, a slice or a mask.

    The inner kernel sees those columns alone, in the order given. So an array of gammas has one for
    each of them, and ``gamma="scale"`` and ``"auto"`` are taken from them.

    Parameters
    ----------
    kernel : Kernel
    columns : int, str, slice, or array-like of int, str or bool
        Integers are positions, also in a data frame, and negative ones count from the end. Names
        are looked up when a model is fitted. A slice by names includes its end.

    Examples
    --------
    >>> kernel = Columns(RBF(gamma=1), [0, 1]) + Columns(Linear(), slice(2, None))
    >>> kernel([[0, 0, 2]], [[0, 1, 3]]).round(3)
    array([[6.368]])
    """

    kernel: Kernel
    columns: Any

    def _specify(self, table: Table) -> Specification:
        selected, positions = table.select(self.columns)
        inner = check_part("kernel", self.kernel, selected)._specify(selected)
        return inner if positions is None else inner.on_columns(positions)
