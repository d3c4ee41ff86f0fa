"""Dividing a grid into paths, and ordering them so that what they share is short-lived."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from gramian._base.resolver import is_user_function
from gramian._checks import count_rows, is_sparse
from gramian._lowrank.landmarks import uses_landmarks
from gramian._runtime import tuning
from gramian.ridge import KernelRidge
from gramian.search._folds import Shared, Split, Store
from gramian.search._gram import depends_on_rows, is_worth_storing, needed_share
from gramian.search._models import KERNEL_PARAMETERS, PATH_DIRECTIONS, is_ours, may_start_warm
from gramian.search._path import Job, Path, Setting
from gramian.search._scoring import routing_enabled


@dataclass
class Plan:
    """The paths of a search, in groups that share a fold or a Gram matrix."""

    # Taken from the left as they start, so that nothing keeps what finished paths shared.
    groups: deque[list[Path]]
    # How many paths the memory has room for.
    most_at_once: int
    all_ours: bool
    # Whether the fits are faster one at a time, each on all cores, than on threads.
    takes_turns: bool


class _Entry(NamedTuple):
    """A setting, with keys that are equal for settings with the same rows, and the same kernel."""

    setting: Setting
    rows_key: Hashable
    kernel_key: Hashable


def configure(estimator: Any, params: dict[str, Any]) -> Any:
    """Return an unfitted estimator with `params`, which shares no object with the grid."""
    return clone(estimator).set_params(**clone(params, safe=False))


def sharing_budget() -> float:
    """Return the most bytes for a Gram matrix. A path's own blocks of it may be as large again."""
    return float(min(get_config()["working_memory"] * 2**20, tuning.kernel_budget() / 2))


def make_plan(
    estimator: Any, candidates: list[dict[str, Any]], splits: list[Split], job: Job, store: Store
) -> Plan:
    """Return the paths that cover every candidate on every fold."""
    X, count = job.data.X, count_rows(job.data.X)
    entries = _entries(estimator, candidates)
    if any(entry.setting.pairwise for entry in entries):
        require_square(X)

    fold_values = [len(train) * (len(train) + len(scored[0])) for train, scored in splits]
    memory = tuning.kernel_budget()
    budget = sharing_budget() if job.scoring.needs_only_predictions else 0
    # Texts and other objects have no size to read, so a row counts as a kilobyte.
    data_bytes = 12 * X.nnz if is_sparse(X) else getattr(X, "nbytes", 1000 * count)
    path_bytes = min(8 * max(fold_values), tuning.SOLVER_BYTES)

    def reads(kin: list[_Entry]) -> float:
        """Return how many times the fits of a fold would compute each of its expensive values."""
        first = kin[0].setting
        if not (budget and is_ours(first.model) and is_worth_storing(first.model, X)):
            return 0
        pilot = store.cell((kin[0].rows_key, kin[0].kernel_key, needed_share), 0)
        share: float = pilot.get(lambda: needed_share(first, job, splits[0].train))
        return _readers(kin) * share

    def fold_cell(entry: _Entry, split: Split) -> Shared[Any]:
        if not is_ours(entry.setting.model):  # which may work on its rows in place
            return Shared()
        return store.cell((entry.rows_key, id(split)), data_bytes)

    groups: deque[list[Path]] = deque()
    for alike in _grouped(entries, lambda entry: entry.rows_key):
        by_fold = []
        for kin in _grouped(alike, lambda entry: entry.kernel_key):
            first, times = kin[0].setting, reads(kin)
            if not (
                8 * count**2 <= budget
                and times * store.rounds * sum(fold_values) > 1.25 * count**2
                and first.pipeline is None
                and not depends_on_rows(first.model, X, splits[0].train)
            ):
                by_fold.append((kin, times > 1))
                continue
            whole = store.cell(kin[0].kernel_key, 8 * count**2)
            path_bytes = max(path_bytes, 16 * count**2)
            groups.append([])
            for index, split in enumerate(splits):
                fold = fold_cell(kin[0], split)
                groups[-1] += [Path(e.setting, index, split, fold, whole, True) for e in kin]
        for index, split in enumerate(splits if by_fold else []):
            fold, size = fold_cell(alike[0], split), 8 * fold_values[index]
            groups.append([])
            for kin, pays in by_fold:
                key = kin[0].rows_key, kin[0].kernel_key, id(split)
                gram = store.cell(key, size) if pays and size <= budget else None
                path_bytes = max(path_bytes, 2 * size if gram else 0)
                groups[-1] += [Path(entry.setting, index, split, fold, gram) for entry in kin]

    path_bytes += 3 * data_bytes  # a fold's rows, their packed form and the support vectors
    all_ours = all(is_ours(entry.setting.model) for entry in entries)
    takes_turns = min(len(split.train) for split in splits) > tuning.LAPACK_BOUND_ROWS and all(
        isinstance(model := entry.setting.model, KernelRidge) and not uses_landmarks(model)
        for entry in entries
    )
    return Plan(groups, max(1, int(memory // max(path_bytes, 1))), all_ours, takes_turns)


def _readers(kin: list[_Entry]) -> int:
    """Count the fits that would compute a fold's values. The SVM solver keeps them along C."""
    return sum(
        1
        if setting.is_one_call and not is_user_function(setting.model.kernel)
        else len(setting.points)
        for setting, *_ in kin
    )


def require_square(X: Any) -> None:
    """Refuse a precomputed kernel whose rows and columns cannot be divided into folds."""
    shape = getattr(X, "shape", None)
    if shape is None:
        raise ValueError("A precomputed kernel must be an array or a sparse matrix, not a list.")
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"X should be a square kernel matrix, but has shape {shape}.")


def _grouped[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _key(params: dict[str, Any], keep: Callable[[str], bool]) -> Hashable:
    """Return a key for some parameters. Objects count as equal only if they are one object."""
    return frozenset(
        (name, type(value), value if isinstance(value, Real | str) else id(value))
        for name, value in params.items()
        if keep(name)
    )


def _entries(estimator: Any, candidates: list[dict[str, Any]]) -> list[_Entry]:
    # A subclass of Pipeline may fit its steps in another way.
    is_pipeline = type(estimator) is Pipeline and len(estimator.steps) > 0
    step, last = estimator.steps[-1] if is_pipeline else ("", estimator)
    prefix = f"{step}__" if is_pipeline else ""

    def divisible(params: dict[str, Any]) -> bool:
        return is_ours(params.get(step, last)) and not (is_pipeline and "steps" in params)

    def followed(params: dict[str, Any]) -> str | None:
        names = (name for name in PATH_DIRECTIONS if isinstance(params.get(prefix + name), Real))
        return next(names, None)

    def path_key(index: int) -> Hashable:
        params = candidates[index]
        if not divisible(params):
            return index
        along = followed(params)
        return along, _key(params, lambda name: name != f"{prefix}{along}")

    def shapes_rows(name: str) -> bool:
        # Under routing, the last step's requests decide what the pipeline passes to it.
        return routing_enabled() if name == step else not name.startswith(prefix)

    def shapes_kernel(name: str) -> bool:
        return name == step or name.removeprefix(prefix).partition("__")[0] in KERNEL_PARAMETERS

    entries = []
    for indices in _grouped(range(len(candidates)), path_key):
        params = candidates[indices[0]]
        whole = configure(estimator, params)
        pairwise = get_tags(whole).input_tags.pairwise
        points: list[tuple[int, dict[str, Any]]] = [(index, {}) for index in indices]
        if not divisible(params):
            entries.append(_Entry(Setting(whole, None, pairwise, False, points), indices[0], None))
            continue
        if along := followed(params):
            values = {index: candidates[index][prefix + along] for index in indices}
            indices.sort(key=values.__getitem__, reverse=PATH_DIRECTIONS[along] < 0)
            points = [(index, {along: values[index]}) for index in indices]
        model, pipeline = (whole.steps[-1][1], whole) if is_pipeline else (whole, None)
        setting = Setting(model, pipeline, pairwise, may_start_warm(model), points)
        rows_key = pairwise, _key(params, shapes_rows)
        entries.append(_Entry(setting, rows_key, _key(params, shapes_kernel)))
    return entries
