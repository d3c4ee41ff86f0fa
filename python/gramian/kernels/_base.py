"""What every kernel object can do, and the kernels that its operators make."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, fields
from numbers import Real
from operator import eq
from typing import Any, ClassVar, Self

import numpy as np

from gramian._checks import ParameterError, as_dense, as_matrix, as_real, check_number, is_float32
from gramian._gram.native import NativeKernel
from gramian._gram.specification import MAX_KERNEL_DEPTH, TRAITS, Specification, Traits, check_depth
from gramian._gram.table import DataTable, Table, column_names, get_series_labels
from gramian._runtime.tuning import require_memory
from gramian._types import Float64, Floats, Matrix, MatrixLike


class _ConstructorTable(Table):
    """Validates one kernel's own parameters. Each part was validated by its constructor."""


@dataclass(eq=False)
class Kernel:
    """The base of all kernels.

    Wherever a kernel takes ``gamma``, it may be a number >= 0, ``"auto"`` for ``1 / n_features``,
    or ``"scale"`` for ``1 / (n_features * X.var())``. For `Laplacian` and `Chi2`, ``"scale"`` is 1
    over the mean distance, as that kernel measures it, from the rows to their mean. An estimator
    takes these from its training data, and a direct call from ``Y``, or from ``X`` without one.

    `RBF`, `Matern`, `Laplacian` and `Chi2` also take an array with one ``gamma`` for each feature,
    which multiplies that feature's term of the distance. A ``gamma`` of 0 leaves the feature out.
    A pandas Series is aligned with the columns by name.

    ``gamma=None`` takes the estimator's ``gamma``. Without one it is ``"auto"``, or 1 for `Chi2`.

    A kernel may be nested 500 levels deep. Each ``+``, ``*`` or `Columns` adds a level. Exceeding
    the limit raises ``ValueError``.

    Inputs may be arrays, lists, data frames or sparse matrices. Results are float32 if all inputs
    are, and otherwise float64.

    Examples
    --------
    >>> isinstance(2 * RBF() + Linear(), Kernel)
    True
    """

    # Lets `np.float64(2) * kernel` reach __rmul__.
    __array_ufunc__: ClassVar[None] = None
    _name: ClassVar[str]
    # Only a cache, since a part can be modified later.
    _depth = 1

    def __init_subclass__(cls, name: str | None = None, **traits: Any) -> None:
        """Enter a kernel under its name, with the `Traits` that its class statement declares."""
        if name is not None:
            cls._name, TRAITS[name] = name, Traits(cls, **traits)

    def __post_init__(self) -> None:
        self._update_depth()
        self._specify(_ConstructorTable())  # reports a bad parameter where it was given

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_depth"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._update_depth()

    def _get_children(self) -> list[Kernel]:
        return [value for value in vars(self).values() if isinstance(value, Kernel)]

    def _update_depth(self) -> None:
        """Check the depth limit in constant time, from the cached depths of the children."""
        if children := self._get_children():
            self._depth = 1 + max(child._depth for child in children)
            if self._depth > MAX_KERNEL_DEPTH:
                self._check_depth()

    def _check_depth(self) -> None:
        """Check the depth limit by visiting every part, which also detects a cycle."""
        if self._get_children():
            self._depth = check_depth(self, Kernel._get_children)

    def _copy(self, copy_value: Callable[[Any], Any] = lambda value: value) -> Self:
        """Return a copy with no shared parts. `copy_value` maps parameters that are not kernels."""
        params = {
            name: value._copy(copy_value) if isinstance(value, Kernel) else copy_value(value)
            for name, value in self.get_params(deep=False).items()
        }
        return type(self)(**params)

    def __sklearn_clone__(self) -> Self:
        # scikit-learn's default needs two frames per level.
        self._check_depth()
        return self._copy(deepcopy)

    def _specify(self, table: Table) -> Specification:
        """Check the parameters and return them as numbers. This serves a kernel with none."""
        if not hasattr(self, "_name"):
            raise TypeError(
                f"{type(self).__name__} is only a base. For a new kernel, use a function."
            )
        return Specification(self._name)

    def _parts(self) -> Iterator[Kernel]:
        """Yield this kernel and each one inside it."""
        yield self
        for child in self._get_children():
            yield from child._parts()

    def _bind(self, X: Matrix, weights: Float64 | None = None, names: Any = None) -> NativeKernel:
        """Settle the parameters that depend on the data."""
        self._check_depth()
        return NativeKernel(self._specify(DataTable(X, weights, names)))

    def _outline(self) -> tuple[NativeKernel, bool]:
        """Stand in for `_bind` before there are data, and tell whether their values will matter.

        The result has the real kernel's traits, but cannot be evaluated.
        """
        self._check_depth()
        table = Table()
        return NativeKernel(self._specify(table)), "scale" in table.rules

    def _prepare(self, X: MatrixLike, Y: MatrixLike) -> tuple[NativeKernel, Matrix, Matrix]:
        same = Y is None or Y is X
        x_names, y_names = column_names(X), column_names(Y)
        X = as_matrix(X, "X")
        Y = X if same else as_matrix(Y, "Y")
        if X.shape[1] != Y.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but Y has {Y.shape[1]}.")
        native = self._bind(Y, None, x_names if y_names is None else y_names)
        if (
            not (x_names is None or y_names is None)
            and native.specification.depends_on_positions()
            and list(x_names) != list(y_names)
        ):
            raise ValueError("X and Y have different column names, or have them in another order.")
        native.check_domain(X, "X")
        native.check_domain(Y, "Y")
        return native, X, Y

    def __call__(self, X: MatrixLike, Y: MatrixLike = None) -> Floats:
        """Return the Gram matrix.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples_X, n_features)
        Y : array-like or sparse matrix of shape (n_samples_Y, n_features), optional
            The default is ``X``, and the result is then exactly symmetric.

        Returns
        -------
        ndarray of shape (n_samples_X, n_samples_Y)
        """
        native, X, Y = self._prepare(X, Y)
        return native.gram(X, None if Y is X else Y, float32=is_float32(X, Y))

    def diag(self, X: MatrixLike) -> Floats:
        """Return the diagonal of the Gram matrix of X, without computing the rest.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        native, X, _ = self._prepare(X, None)
        return native.diagonal(X, float32=is_float32(X))

    def matmul(self, X: MatrixLike, Y: MatrixLike, V: MatrixLike) -> Floats:
        """Return ``K(X, Y) @ V`` without storing ``K``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples_X, n_features)
        Y : array-like or sparse matrix of shape (n_samples_Y, n_features), or None for ``X``
        V : array-like of shape (n_samples_Y,) or (n_samples_Y, n_columns)

        Returns
        -------
        ndarray of shape (n_samples_X,) or (n_samples_X, n_columns)
        """
        native, X, Y = self._prepare(X, Y)
        V = as_real(as_dense(V), "V")
        columns = as_matrix(V[:, None] if V.ndim == 1 else V, "V")
        if len(columns) != Y.shape[0]:
            raise ValueError(f"V has {len(columns)} rows, but Y has {Y.shape[0]}.")
        require_memory(8 * X.shape[0] * columns.shape[1], "The product", "Pass fewer rows of X.")
        float32 = is_float32(X, Y, columns)
        if Y is X:
            product = native.multiply_symmetric(X, columns, float32=float32)
        else:
            product = native.matmul(X, Y, columns, float32=float32)
        if float32:
            product = native.to_float32(product)
        return product[:, 0] if V.ndim == 1 else product

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, as a scikit-learn estimator does.

        Parameters
        ----------
        deep : bool, default=True
            Also return the parameters of the kernels inside this one, as ``part__name``.

        Returns
        -------
        dict
        """
        params = {field.name: getattr(self, field.name) for field in fields(self)}
        for name, part in list(params.items()):
            if deep and isinstance(part, Kernel):
                params |= {f"{name}__{key}": value for key, value in part.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as a scikit-learn estimator does.

        Parameters
        ----------
        **params
            Names from `get_params`, with their new values.

        Returns
        -------
        self
        """
        for key in sorted(params, key=lambda key: key.count("__")):
            *path, name = key.split("__")
            owner: Any = self
            for step in path:
                owner = vars(owner).get(step) if isinstance(owner, Kernel) else None
            if not isinstance(owner, Kernel) or name not in (old := owner.get_params(deep=False)):
                known = ", ".join(self.get_params())
                raise ValueError(f"{self!r} has no parameter {key!r}; it has {known}.")
            if isinstance(params[key], Kernel):
                setattr(owner, name, params[key])
                try:
                    self._check_depth()
                except ValueError:
                    setattr(owner, name, old[name])  # or even repr could exceed the recursion limit
                    raise
            elif path:
                owner.set_params(**{name: params[key]})
            else:
                setattr(self, name, params[key])
        return self

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Kernel) or type(other) is not type(self):
            return NotImplemented
        other_params = other.get_params(deep=False)
        for name, value in self.get_params(deep=False).items():
            compare = eq if isinstance(value, Kernel) else are_equal  # `eq` adds no frame
            if not compare(value, other_params[name]):
                return False
        return True

    def __repr__(self) -> str:
        # For kernels with parts, whose generated dataclass repr would need two frames per level.
        params = [f"{name}={value!r}" for name, value in self.get_params(deep=False).items()]
        return f"{type(self).__qualname__}({', '.join(params)})"

    def __add__(self, other: Kernel | float) -> Sum:
        if isinstance(other, Real):
            return Sum(self, Constant(other))
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __radd__(self, other: float) -> Kernel:
        if isinstance(other, Real):
            return self if other == 0 else Sum(Constant(other), self)  # `sum` starts from 0
        return NotImplemented

    def __mul__(self, other: Kernel | float) -> Kernel:
        if isinstance(other, Kernel):
            return Product(self, other)
        if isinstance(other, Real):
            return Scaled(self, other)
        return NotImplemented

    __rmul__ = __mul__


def are_equal(first: Any, second: Any) -> bool:
    """Compare the values of two parameters, which may be arrays."""
    if not any(hasattr(v, "__len__") and not isinstance(v, str) for v in (first, second)):
        return bool(first == second)
    a, b = np.asarray(first), np.asarray(second)
    # An array is equivalent to a Series with the default index.
    a_labels, b_labels = (
        get_series_labels(value) or list(range(array.size))
        for value, array in ((first, a), (second, b))
    )
    if a_labels != b_labels:
        return False
    # A mask of columns is not the positions 0 and 1.
    return (a.dtype == bool) == (b.dtype == bool) and bool(a.tolist() == b.tolist())


def check_part(name: str, part: Any, table: Table) -> Kernel:
    """Validate a parameter that holds a kernel, and return the kernel to specify on `table`."""
    if not isinstance(part, Kernel):
        raise ParameterError(f"{name} must be a kernel object, got {part!r}.")
    return _PLACEHOLDER if isinstance(table, _ConstructorTable) else part


@dataclass(eq=False, repr=False)
class Sum(Kernel):
    """The sum of two kernels, as made by ``k1 + k2``.

    Parameters
    ----------
    k1, k2 : Kernel

    Examples
    --------
    >>> (RBF() + Linear())([[1, 2]])
    array([[6.]])
    """

    k1: Kernel
    k2: Kernel

    def _specify(self, table: Table) -> Specification:
        k1, k2 = check_part("k1", self.k1, table), check_part("k2", self.k2, table)
        return Specification("sum", parts=(k1._specify(table), k2._specify(table)))


@dataclass(eq=False, repr=False)
class Product(Kernel):
    """The product of two kernels, entry by entry, as made by ``k1 * k2``.

    Parameters
    ----------
    k1, k2 : Kernel

    Examples
    --------
    >>> (Linear() * Linear())([[1, 2]])
    array([[25.]])
    """

    k1: Kernel
    k2: Kernel

    def _specify(self, table: Table) -> Specification:
        k1, k2 = check_part("k1", self.k1, table), check_part("k2", self.k2, table)
        return Specification("product", parts=(k1._specify(table), k2._specify(table)))


@dataclass(eq=False, repr=False)
class Scaled(Kernel):
    """A kernel times a number, as made by ``scale * kernel``.

    Parameters
    ----------
    kernel : Kernel
    scale : float
        At least 0.

    Examples
    --------
    >>> 3 * Linear()
    Scaled(kernel=Linear(), scale=3)
    """

    kernel: Kernel
    scale: float

    def _specify(self, table: Table) -> Specification:
        scale = check_number("scale", self.scale, at_least=0)
        part = check_part("kernel", self.kernel, table)._specify(table)
        return Specification("product", weight=scale, parts=(part,))


@dataclass(eq=False)
class Constant(Kernel, name="constant"):
    """The same value for every pair of rows, as added by ``kernel + value``.

    Parameters
    ----------
    value : float, default=1
        At least 0.

    Examples
    --------
    >>> Linear() + 1
    Sum(k1=Linear(), k2=Constant(value=1))
    """

    value: float = 1

    def _specify(self, table: Table) -> Specification:
        return Specification("constant", weight=check_number("value", self.value, at_least=0))


_PLACEHOLDER = Constant()
