"""Scoring candidates: their paths become tasks for threads or processes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from sklearn.utils import gen_even_slices

from gramian._runtime import tuning
from gramian._runtime.pool import Pool
from gramian._runtime.progress import Report
from gramian._runtime.workers import Workers
from gramian.search._folds import Split, Store
from gramian.search._path import Job, Outcome, Path, run_path
from gramian.search._plan import Plan, make_plan


@dataclass
class Evaluator:
    """Scores candidates, and reports the number of fits over all its calls."""

    estimator: Any
    n_jobs: int | None
    pre_dispatch: int | str
    report: Report
    # Whether the estimator is known to spend its time in gramian, even if it is a wrapper.
    prefers_threads: bool = False
    fits: int = 0

    def __call__(
        self, job: Job, candidates: list[dict[str, Any]], splits: list[Split], store: Store
    ) -> list[list[Outcome]]:
        """Return the outcome of each candidate on each split."""
        table: list[list[Outcome]] = [[] for _ in candidates]

        def collect(finished: list[Outcome]) -> None:
            for outcome in finished:
                table[outcome.candidate].append(outcome)
            self.fits += len(finished)
            self.report(self.fits, None)

        plan = make_plan(self.estimator, candidates, splits, job, store)
        plan.all_ours |= self.prefers_threads
        _run_plan(job, plan, self.n_jobs, self.pre_dispatch, collect)
        return [sorted(row, key=lambda outcome: outcome.split_index) for row in table]


def _run_plan(
    job: Job,
    plan: Plan,
    n_jobs: int | None,
    pre_dispatch: int | str,
    collect: Callable[[list[Outcome]], None],
) -> None:
    """Run all paths, and hand over the outcomes of each task as it ends."""
    workers = Workers(n_jobs, all_ours=plan.all_ours, take_turns=plan.takes_turns)
    pieces = total = sum(map(len, plan.groups))
    if not workers.in_process:
        pieces = math.ceil(tuning.TASKS_PER_PROCESS * workers.count / len(plan.groups))
    workers.run(
        (partial(_run_paths, job, paths) for paths in _divide(plan, pieces)),
        collect,
        total=total,
        most_at_once=plan.most_at_once,
        pre_dispatch=pre_dispatch,
    )


def _run_paths(job: Job, paths: list[Path], pool: Pool) -> list[Outcome]:
    return [outcome for path in paths for outcome in run_path(job, path, pool)]


def _divide(plan: Plan, pieces: int) -> Iterator[list[Path]]:
    """Use up the plan, and yield each group in at most so many pieces."""
    while plan.groups:
        group = plan.groups.popleft()
        parts = [group[part] for part in gen_even_slices(len(group), min(pieces, len(group)))][::-1]
        del group
        while parts:
            yield parts.pop()
