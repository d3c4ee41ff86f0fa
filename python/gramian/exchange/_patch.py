"""Our estimators under scikit-learn's public names."""

import copyreg
import pkgutil
import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from gramian._checks import ParameterError
from gramian.decomposition import KernelPCA
from gramian.nystroem import Nystroem
from gramian.ridge import KernelRidge
from gramian.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

# The classes that both libraries have, and where scikit-learn offers them.
_SHARED: dict[type, str] = {
    **dict.fromkeys((SVC, NuSVC, SVR, NuSVR, OneClassSVM), "sklearn.svm"),
    KernelRidge: "sklearn.kernel_ridge",
    Nystroem: "sklearn.kernel_approximation",
    KernelPCA: "sklearn.decomposition",
}
OURS: dict[str, Any] = {cls.__name__: cls for cls in _SHARED}
MODULES = {cls.__name__: module for cls, module in _SHARED.items()}
# PyOD subclasses KernelPCA, and reads its private centerer and kernel.
_PATCHABLE = [name for name in MODULES if name != "KernelPCA"]

# What each patched name stood for before.
_displaced: dict[str, type] = {}


def sklearn_class(name: str) -> Any:
    """Return scikit-learn's own class, also where this patch or a subclass has taken its name."""
    found = _displaced.get(name) or getattr(import_module(MODULES[name]), name)
    return next(cls for cls in found.__mro__ if cls.__module__.startswith("sklearn."))


def patch_sklearn(name: str | Iterable[str] | None = None, verbose: bool = False) -> None:
    """Put gramian's estimators under scikit-learn's names, for the code that imports them later.

    It replaces `SVC`, `NuSVC`, `SVR`, `NuSVR`, `OneClassSVM`, `KernelRidge` and `Nystroem` in this
    process. Saved models of either library open with the patch and without it.

    Parameters
    ----------
    name : str or list of str, optional
        The classes to replace, such as ``"SVC"``. The default is all seven.
    verbose : bool, default=False
        Print their names on standard error.

    Examples
    --------
    >>> import gramian
    >>> gramian.patch_sklearn()
    >>> from sklearn.svm import SVC
    >>> SVC is gramian.SVC
    True
    >>> gramian.unpatch_sklearn()
    """
    names = _select(name)
    # On import, skops and skl2onnx list the classes under these names as the only ones they accept.
    for library, module_name in (("skops", "skops.io"), ("skl2onnx", "gramian.onnx")):
        if find_spec(library) is not None:
            import_module(module_name)
    for each in names:
        if each in _displaced:
            continue
        module, ours, theirs = import_module(MODULES[each]), OURS[each], sklearn_class(each)
        _displaced[each] = getattr(module, each)
        setattr(module, each, ours)
        # Files name a class by the module that defines it. For the SVMs, that is a private one.
        if theirs.__module__ == module.__name__:
            ours.__setstate__ = _open_either
            copyreg.pickle(theirs, _save_displaced)
    if verbose:
        print(f"gramian stands in for scikit-learn's {', '.join(names)}.", file=sys.stderr)


def unpatch_sklearn(name: str | Iterable[str] | None = None) -> None:
    """Undo `patch_sklearn`. Code that has imported a class in the meantime keeps gramian's.

    Parameters
    ----------
    name : str or list of str, optional
        The classes to restore. The default is all.

    Examples
    --------
    >>> import gramian
    >>> gramian.patch_sklearn("SVR")
    >>> gramian.unpatch_sklearn()
    >>> from sklearn.svm import SVR
    >>> SVR is gramian.SVR
    False
    """
    for each in _displaced.keys() & _select(name):
        if (ours := OURS[each]).__setstate__ is _open_either:
            del ours.__setstate__, copyreg.dispatch_table[sklearn_class(each)]
        setattr(import_module(MODULES[each]), each, _displaced.pop(each))


def _select(name: Any) -> list[str]:
    """Return the classes that an argument names, in any case and with or without the module."""
    if name is None:
        return _PATCHABLE
    given = list(name) if isinstance(name, Iterable) and not isinstance(name, str) else [name]
    known = {
        spelling.lower(): each
        for each in _PATCHABLE
        for spelling in (each, f"{MODULES[each]}.{each}")
    }
    if unknown := [each for each in given if str(each).lower() not in known]:
        raise ParameterError(
            f"name has {', '.join(map(repr, unknown))}, but the patch covers only "
            f"{', '.join(_PATCHABLE)}."
        )
    return [known[each.lower()] for each in given]


def _open_either(model: Any, state: dict[str, Any]) -> None:
    """Load our saved form, or turn into scikit-learn's class if the file meant that one."""
    name = next(cls.__name__ for cls in type(model).__mro__ if cls.__module__ == "gramian")
    if "_format_version" in state or type(model) is not OURS[name]:
        super(OURS[name], model).__setstate__(state)
        return
    vars(model).clear()
    model.__class__ = sklearn_class(name)
    model.__setstate__(state)


def _save_displaced(model: Any) -> tuple[Any, ...]:
    return _ClassByName(type(model)), (), model.__getstate__()


class _ClassByName:
    """Saves a class as a look-up of its name, since pickle refuses one that has lost that name."""

    def __init__(self, cls: type) -> None:
        self._cls = cls

    def __call__(self) -> Any:  # for `copy`, which calls this without saving it
        return self._cls()

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"{self._cls.__module__}:{self._cls.__name__}",)
