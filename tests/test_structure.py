"""The layers of the package keep to their places."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import gramian

ROOT = Path(gramian.__file__).parent
TREES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_text("utf-8"))
    )
    for path in ROOT.rglob("*.py")
}
# From the bottom up. A module may import from its own folder and from earlier layers.
LAYERS = [
    {"_types", "_runtime", "_core", "_checks", "_docstrings"},
    {"_data", "_linalg"},
    {"_gram"},
    {"kernels", "_lowrank"},
    {"_pairwise", "_base"},
    {"svm", "ridge", "logistic", "nystroem"},
    {"decomposition"},
    {"search"},
    {"local"},
    {"onnx", "exchange"},
]
LEVELS = {folder: level for level, folders in enumerate(LAYERS) for folder in folders}


def imported_names(module):
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def own_imports(module):
    owners = (name if name in TREES else name.rpartition(".")[0] for name in imported_names(module))
    return {owner for owner in owners if owner in TREES}


def folder(module):
    return module.partition(".")[2].partition(".")[0]


def test_no_modules_import_each_other():
    TopologicalSorter({module: own_imports(module) for module in TREES}).prepare()


@pytest.mark.parametrize("module", [m for m in TREES if folder(m) not in ("", "__main__")])
def test_a_module_imports_only_from_below(module):
    level = LEVELS[folder(module)]
    for other in {folder(name) for name in own_imports(module)} - {folder(module), ""}:
        assert LEVELS[other] < max(level, 1), other


def test_solvers_know_nothing_of_estimators():
    for module, tree in TREES.items():
        bases = (base for node in tree.body for base in getattr(node, "bases", ()))
        names = {getattr(base, "id", "") for base in bases}
        has_estimator = any(name.startswith(("Kernel", "Base")) for name in names)
        if folder(module) in ("svm", "ridge", "logistic", "decomposition") and not has_estimator:
            assert "_base" not in map(folder, own_imports(module)), module


def test_only_the_kernels_and_their_resolver_know_a_kernels_class():
    classes = {"NativeKernel", "CallableKernel", "PrecomputedKernel", *gramian.kernels.__all__}
    for module in TREES:
        if folder(module) not in ("_gram", "kernels", "_pairwise") and "resolver" not in module:
            names = {name.rpartition(".")[2] for name in imported_names(module)}
            assert not names & classes, module


def test_no_private_name_of_another_library_is_imported():
    for module in TREES:
        foreign = (name for name in imported_names(module) if not name.startswith("gramian"))
        # skl2onnx has no public way to parse a model inside another, or to look up a converter.
        exceptions = {"skl2onnx._parse", "skl2onnx.common._registration"}
        assert {name for name in foreign if "._" in name} <= exceptions, module
