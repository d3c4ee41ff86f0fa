"""A kernel as plain numbers: what the core takes, and what a saved model holds."""

from collections.abc import Callable, Container, Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gramian._checks import check_number
from gramian._types import Indices, Matrix


class Traits(NamedTuple):
    """What a class in `gramian.kernels` declares about its kernel."""

    cls: type[Any]
    # Whether its values are at most 1 in size, for any input.
    is_bounded: bool = False
    needs_non_negative: bool = False
    # Whether gamma may be an array, which needs the core's measure to be a distance.
    takes_column_gammas: bool = False
    # One feature's term of the distance that gamma="scale" measures, if that is not Euclidean.
    distance: Callable[[Any, Any], Any] | None = None
    # The orders that the core implements, if not all.
    orders: Container[float] | None = None

    @property
    def has_gamma(self) -> bool:
        """Whether the class has that parameter."""
        return hasattr(self.cls, "gamma")


# By the name that both `kernel=` and the core know. The kernel classes enter themselves.
TRAITS: dict[str, Traits] = {}


# Release 0.1.0 saved kernels up to nearly this depth, so it must not decrease. A function that
# recurses into the parts may use one Python frame per level, which leaves half of the default
# recursion limit to its callers. A generator expression would add a second frame.
MAX_KERNEL_DEPTH = 500


def check_depth(root: Any, get_parts: Callable[[Any], Iterable[Any]]) -> int:
    """Return a kernel's depth, or raise ValueError if it exceeds MAX_KERNEL_DEPTH."""
    level = [root]
    for depth in range(1, MAX_KERNEL_DEPTH + 1):
        # Shared parts, as in `k + k`, are visited once per level.
        level = list({id(part): part for kernel in level for part in get_parts(kernel)}.values())
        if not level:
            return depth
    raise ValueError(
        f"kernel is nested more than {MAX_KERNEL_DEPTH} levels deep, which is the limit. "
        "Each +, * or Columns adds a level. Split a long sum or product into groups, as "
        "in sum(sum(group) for group in itertools.batched(kernels, 50))."
    )


class Specification(NamedTuple):
    """A kernel with all parameters settled. cpp/gram/kernel.hpp explains the fields.

    Saved models list the fields in this order, so a new one comes last and has a default.
    """

    name: str
    gamma: float = 1.0
    coef0: float = 0.0
    order: float = 1.0
    weight: float = 1.0
    parts: tuple[Specification, ...] = ()
    columns: tuple[tuple[int, int], ...] = ()
    column_gammas: tuple[float, ...] = ()

    def leaves(self) -> list[Specification]:
        """Return the kernels that a sum or product is made of, or this one."""
        return [leaf for part in self.parts for leaf in part.leaves()] or [self]

    def is_bounded(self) -> bool:
        """Tell whether the values cannot overflow, whatever the input."""
        if not self.parts:
            return TRAITS[self.name].is_bounded
        return self.weight <= 1 and all(map(Specification.is_bounded, self.parts))

    def depends_on_positions(self) -> bool:
        """Tell a kernel that treats some columns otherwise than the others."""
        return any(leaf.columns or leaf.column_gammas for leaf in self.leaves())

    def column_count(self, width: int) -> int:
        """Return how many columns a leaf reads, of rows with this many."""
        return sum(end - begin for begin, end in self.columns) or width

    def positions(self, width: int) -> Indices:
        """Return those columns."""
        return np.concatenate([np.arange(*run) for run in self.columns or [(0, width)]])

    def take_columns(self, X: Matrix) -> Matrix:
        """Return X with those columns alone. It may be X itself, or a view."""
        if len(self.columns) > 1:
            return X[:, self.positions(X.shape[1])]
        return X[:, slice(*self.columns[0])] if self.columns else X

    def on_columns(self, positions: range | Indices) -> Specification:
        """Return this kernel for wider rows, in which its column k is at ``positions[k]``."""
        if self.parts or self.name == "constant":
            parts = [part.on_columns(positions) for part in self.parts]
            return self._replace(parts=tuple(parts))
        if isinstance(positions, range):  # which can be too long to list
            runs, start = self.columns or [(0, len(positions))], positions.start
            return self._replace(columns=tuple((start + a, start + b) for a, b in runs))
        # No kernel depends on the order of the columns, and the core takes them in rising order.
        own = positions[self.positions(len(positions))]
        order = np.argsort(own)
        gammas = np.take(self.column_gammas, order).tolist() if self.column_gammas else ()
        return self._replace(columns=_runs(own[order]), column_gammas=tuple(gammas))

    def saved(self) -> tuple[Any, ...]:
        """Return plain tuples, which name no class."""
        parts: Any = tuple(map(Specification.saved, self.parts))
        return tuple(self._replace(parts=parts))

    @classmethod
    def restore(cls, saved: tuple[Any, ...], width: int) -> Specification:
        """Undo `saved`, and refuse what the core could not evaluate on rows of this width."""
        check_depth(saved, lambda fields: cls(*fields).parts)
        return cls._restore_part(saved, width)

    @classmethod
    def _restore_part(cls, saved: tuple[Any, ...], width: int) -> Specification:
        found = cls(*saved)
        if found.name in ("sum", "product"):
            exists = bool(found.parts)
        else:
            orders = TRAITS[found.name].orders if found.name in TRAITS else ()
            exists = not found.parts and (orders is None or found.order in orders)
        if not exists:
            raise ValueError(f"there is no kernel {saved!r}.")
        check_number("the kernel's coef0", found.coef0)
        for field in ("gamma", "order", "weight"):
            check_number(f"the kernel's {field}", getattr(found, field), at_least=0)
        found._check_columns(width)
        parts = [cls._restore_part(part, width) for part in found.parts]
        return found._replace(parts=tuple(parts))

    def _check_columns(self, width: int) -> None:
        edges = [edge for begin, end in self.columns for edge in (begin, end)]
        if edges and (
            self.parts
            or any(type(edge) is not int for edge in edges)
            or not all(a < b for a, b in pairwise([-1, *edges, width + 1]))
        ):
            raise ValueError("the kernel's columns are not among those of the data.")
        for gamma in self.column_gammas:
            check_number("the kernel's gamma", gamma, at_least=0)
        takes_gammas = not self.parts and TRAITS[self.name].takes_column_gammas
        if len(self.column_gammas) not in (0, takes_gammas * self.column_count(width)):
            raise ValueError("the kernel does not have one gamma for each of its columns.")


def _runs(positions: Indices) -> tuple[tuple[int, int], ...]:
    """Return the start and the end of each run of consecutive positions."""
    is_last = np.append(np.diff(positions) > 1, True)
    starts, ends = positions[np.roll(is_last, 1)], positions[is_last] + 1
    return tuple(zip(starts.tolist(), ends.tolist(), strict=True))
