"""Docstrings with parts that several estimators share."""

from collections.abc import Callable
from inspect import cleandoc


def with_sections[Class: type](sections: dict[str, str]) -> Callable[[Class], Class]:
    """Return a decorator that fills the ``{parameters}`` and like fields of a class's docstring."""

    def fill(cls: Class) -> Class:
        texts = {name: cleandoc(text) for name, text in sections.items()}
        cls.__doc__ = cleandoc(cls.__doc__ or "").format(**texts)
        return cls

    return fill
