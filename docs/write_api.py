"""Write api.md from the docstrings. A test fails if the page is out of date."""

import inspect
import re
from pathlib import Path

import gramian
from gramian import kernels
from gramian.onnx import to_onnx

INTRODUCTION = """\
# API reference

`python docs/write_api.py` writes this page from the docstrings. `help(gramian.SVC)` and the like
add the shapes, the arguments of each method and an example. Every estimator also has `get_params`,
`set_params` and scikit-learn's metadata routing.
"""
ESTIMATORS = (
    *("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "KernelRidge", "KernelRidgeCV"),
    *("KernelLogisticRegression", "KernelPCA", "Nystroem", "KernelSearchCV"),
    *("LocalClassifier", "LocalRegressor"),
)
PLUMBING = re.compile(r"_|[gs]et_(params|metadata_routing|\w+_request)$")


def one_line(text):
    """Return a docstring's text as one line of Markdown."""
    return " ".join(text.replace("``", "`").split())


def cell(text):
    """Return text for a table."""
    return one_line(text).replace("|", r"\|")


def summary(item):
    """Return the first paragraph of a docstring."""
    return inspect.getdoc(item).partition("\n\n")[0]


def entries(item, section):
    """Return the name, type and description of each entry in a section of a numpydoc docstring."""
    body = re.search(rf"^{section}\n-+\n(.*?)\n\n", inspect.getdoc(item), re.M | re.S)[1]
    return re.findall(r"^(\S.*?)(?: : (.*))?$((?:\n .*)*)", body, re.M)


def call(name, item):
    """Return a signature without its annotations."""
    signature = inspect.signature(item)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    shown = [p for p in bare if p.name != "self"]
    return f"`{name}{inspect.Signature(shown)}`"


def methods(cls):
    """Return the public methods, less those that every estimator has."""
    return [
        name
        for name in dir(cls)
        if not PLUMBING.match(name) and inspect.isfunction(getattr(cls, name))
    ]


def table(heading, rows):
    """Return a Markdown table."""
    lines = [f"| {' | '.join(map(cell, row))} |" for row in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]]) + "\n"


def names(items):
    """Return names as code, with commas."""
    return ", ".join(f"`{name}`" for item in items for name in item.split(", "))


def estimator(name):
    """Yield the paragraphs of an estimator's section."""
    cls = getattr(gramian, name)
    yield f"## {name}\n\n{one_line(inspect.getdoc(cls).partition('Parameters')[0])}\n"
    yield call(name, cls) + "\n"
    parameters = entries(cls, "Parameters")
    if name != "SVC" and cls.fit.__module__.startswith("gramian.svm"):
        parameters = [p for p in parameters if p not in entries(gramian.SVC, "Parameters")]
        yield "Parameters that are not listed are as for [SVC](#svc).\n"
    rows = [(names([key]), kind.partition(", default")[0], text) for key, kind, text in parameters]
    if rows:
        yield table(("Parameter", "Type", "Meaning"), rows)
    yield f"Methods: {names(methods(cls))}.\n"
    yield f"Attributes: {names(key for key, *_ in entries(cls, 'Attributes'))}.\n"


def listing(heading, items):
    """Return a table of signatures and summaries."""
    return table(heading, [(call(name, item), summary(item)) for name, item in items.items()])


def page():
    """Return the text of the page."""
    public = {name: getattr(gramian, name) for name in gramian.__all__}
    classes = [name for name, item in public.items() if inspect.isclass(item)]
    classes.sort(key=ESTIMATORS.index)
    functions = {name: item for name, item in public.items() if inspect.isfunction(item)}
    objects = {name: getattr(kernels, name) for name in kernels.__all__ if name != "Kernel"}
    actions = {f"kernel.{name}": getattr(kernels.Kernel, name) for name in methods(kernels.Kernel)}
    actions = {"kernel": kernels.Kernel.__call__, **actions}
    actions["Polynomial(...).feature_map"] = kernels.Polynomial.feature_map
    about_kernels = inspect.getdoc(kernels.Kernel).split("\n\n")[1:-1]
    return "\n".join(
        [
            INTRODUCTION,
            *(part for name in classes for part in estimator(name)),
            "## Functions\n",
            listing(("Function", "Result"), functions),
            "## ONNX export\n",
            "`gramian.onnx` needs the packages of the extra `onnx`.\n",
            listing(("Function", "Result"), {"gramian.onnx.to_onnx": to_onnx}),
            "## Kernel objects\n",
            "These are in `gramian.kernels`, and derive from its `Kernel`.\n",
            *(one_line(paragraph) + "\n" for paragraph in about_kernels),
            listing(("Class", "Kernel"), objects),
            listing(("Method", "Result"), actions),
        ]
    )


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")
