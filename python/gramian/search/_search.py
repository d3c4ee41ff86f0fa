"""The search estimator."""

from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from numbers import Integral, Real
from time import perf_counter
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import process_routing

from gramian._base.estimator import SavedEstimator, atomic, public
from gramian._base.resolver import allowing_unused_settings
from gramian._base.targets import check_labels, check_sample_weight, decode_byte_labels
from gramian._checks import (
    ParameterError,
    as_dense,
    check_flags,
    check_number,
    check_option,
    count_rows,
)
from gramian._runtime.progress import progress
from gramian._runtime.warning_scopes import preserve_warning_filters
from gramian._types import Indices, MatrixLike
from gramian.search._adaptive import AdaptiveSearch
from gramian.search._diagnostics import warn_of_rising_edges
from gramian.search._effects import varies_kernel, warn_of_idle_parameters
from gramian.search._folds import Dataset, Split, Store
from gramian.search._models import is_ours
from gramian.search._path import Job
from gramian.search._plan import configure
from gramian.search._results import Trial, metric_names, report_failures, tabulate
from gramian.search._score_table import PooledObjective
from gramian.search._scoring import Scoring, routing_enabled
from gramian.search._splits import make_default_folds
from gramian.search._workers import Evaluator
from gramian.search._wrappers import find_tunable_model


@public
class KernelSearchCV(SavedEstimator, GridSearchCV):  # type: ignore[misc]
    """Find the best parameters by cross-validation, on a grid or without one.

    Without a grid, it finds ``C``, ``alpha`` or ``NuSVC``'s ``nu``, ``gamma``, and ``SVR``'s
    ``epsilon``. It also tries the estimator's own values, balanced class weights unless the scorer
    is accuracy, and an intercept in ridge. The ranges come from the data and widen while the score
    rises, and poor candidates are dropped after few rows or folds. With a grid, the results are
    those of ``GridSearchCV``.

    Candidates that differ only in ``C``, ``nu`` or ``alpha`` are fitted in turn, each from the
    solution of the last. Every model still meets its ``tol``. The earlier steps of a pipeline are
    fitted once for each fold and setting. Kernel values that are expensive are stored and
    shared, if a Gram matrix fits in scikit-learn's ``working_memory``.

    Parameters
    ----------
    estimator : estimator
        An estimator of this package: alone, as the last step of a ``Pipeline``, or inside a wrapper
        such as ``TransformedTargetRegressor``. With a grid, any other works too.
    param_grid : dict or list of dict, optional
        The values to try for each parameter, or several such grids. It can be left out for the
        SVM classifiers and regressors, `KernelRidge` and `KernelLogisticRegression`.
    scoring : str, callable, list, tuple or dict, optional
        One scorer or several. The default is the estimator's ``score``.
    n_jobs : int, optional
        How many fits run at once. The default keeps all cores busy, mostly with threads. Under
        ``joblib.parallel_config``, its backend and ``n_jobs`` apply, so the search can run on
        processes or a Dask cluster. With 1, fits take turns and each uses all cores.
    refit : bool, str or callable, default=True
        Fit the best candidate on all the data. With several metrics, the name of the one that
        decides. A callable takes ``cv_results_`` and returns the index of the best candidate.
        Without a grid, the search follows the named metric, or else the first.
    cv : int, splitter or iterable, optional
        The default is 5 folds, stratified for a classifier. Without a grid, None or a number keeps
        duplicate rows in one fold, and shuffles rows that are sorted.
    verbose : int, default=0
        Show a progress bar.
    pre_dispatch : int or str, default="2*n_jobs"
        How many tasks joblib queues at a time, for processes or a cluster.
    error_score : float or "raise", default=nan
        The score of a fit that fails.
    return_train_score : bool, default=False
        Also score each model on its training rows.

    Attributes
    ----------
    cv_results_ : dict of ndarray
        The parameters, scores, ranks and times of each candidate, ready for a data frame. The time
        of work that candidates share is spread over them. Without a grid, a candidate has an entry
        for each number of training rows that it was tried on, ``n_rows``. ``n_folds`` counts the
        folds that it saw, and the others score NaN. More rows rank first, and then more folds.
    best_estimator_ : estimator
        The refitted estimator, which `predict`, `score` and the like call.
    best_index_ : int
    best_params_ : dict
    best_score_ : float
        The mean test score of the best candidate. Absent if `refit` is a callable.
    scorer_ : callable or dict of callable
    multimetric_ : bool
    n_splits_ : int
    refit_time_ : float
    classes_, gamma_, n_features_in_, feature_names_in_
        Those of `best_estimator_`.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from gramian import SVC, KernelSearchCV
    >>> X, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    >>> KernelSearchCV(SVC()).fit(X, y).score(X, y)
    1.0
    >>> search = KernelSearchCV(SVC(), {"C": [1, 10], "gamma": [0.001, 1]}).fit(X, y)
    >>> search.best_params_
    {'C': 1, 'gamma': 1}
    >>> search.predict([[0, 0], [1, 0]])
    array([1, 0])
    """

    # Only the tuning of local models sets this.
    _objective: PooledObjective | None = None

    def __init__(
        self,
        estimator: Any,
        param_grid: dict[str, Any] | list[dict[str, Any]] | None = None,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        super().__init__(
            estimator,
            param_grid,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )

    @atomic
    @preserve_warning_filters
    def fit(self, /, X: MatrixLike, y: MatrixLike = None, **params: Any) -> Self:
        """Score the candidates, and refit the best.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, the Gram matrix, of shape (n_samples, n_samples).
        y : array-like of shape (n_samples,) or (n_samples, n_targets), optional
        **params
            ``groups`` goes to the splitter and the rest to the estimator's ``fit``;
            ``sample_weight`` also goes to the scorers. With metadata routing, each gets what it
            has requested. Values with an entry for each sample are split along with X.

        Returns
        -------
        self
        """
        self._check_parameters()
        scoring = Scoring(self.estimator, self.scoring, self.error_score)
        if scoring.is_multimetric:
            self._check_refit_among(scoring.metrics)
        X, y = indexable(X, y)
        fit_params, split_params = self._distribute(params, scoring)
        data = Dataset(X, y, fit_params)
        splits = self._split(data, split_params)
        has_grid = self.param_grid is not None
        grid = list(ParameterGrid(self.param_grid)) if has_grid else []
        if not splits or (has_grid and not grid):
            lack = "param_grid has no candidates" if splits else "cv has no splits"
            raise ValueError(f"No fits were performed: {lack}.")

        job = Job(data, scoring, scoring.shortcut(data))
        has_warned = warn_of_idle_parameters(self.estimator, grid)
        total = len(grid) * len(splits) or None
        with progress(self.verbose, type(self).__name__, unit="fit", total=total) as report:
            evaluate = Evaluator(self.estimator, self.n_jobs, self.pre_dispatch, report)
            if has_grid:
                rows = max(len(split.train) for split in splits)
                found = evaluate(job, grid, splits, Store())
                trials = [Trial(params, rows, own) for params, own in zip(grid, found, strict=True)]
            else:
                trials = self._search_adaptively(job, splits, evaluate)
        outcomes = [outcome for trial in trials for outcome in trial.outcomes]
        report_failures(outcomes, self.error_score)

        for name in _OPTIONAL_ATTRIBUTES:
            self.__dict__.pop(name, None)
        names = metric_names(outcomes)
        if names is not None:
            self._check_refit_among(names)
        self.multimetric_ = names is not None
        self.n_splits_ = len(splits)
        self.scorer_, self._scored_by = scoring.scorers, (self.estimator, self.scoring)
        self.cv_results_ = tabulate(trials, len(splits), self.error_score, with_sizes=not has_grid)
        if self.refit or not self.multimetric_:
            self._choose_best(trials)
        if self.refit:
            is_quiet = has_warned or varies_kernel(grid)
            with allowing_unused_settings() if is_quiet else nullcontext():
                self._refit_best(data)
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("scorer_", None)  # its classes are private to scikit-learn, and may move
        return state

    @cached_property
    def scorer_(self) -> Any:
        """The scorer, or a dict of them. A reloaded search makes it again when it is needed."""
        return Scoring(*self._scored_by, self.error_score).scorers

    @property
    def gamma_(self) -> float:
        """The value of gamma in the kernel of `best_estimator_`."""
        return float(self.best_estimator_.gamma_)

    @property
    def set_callbacks(self) -> NoReturn:
        """Absent, which is how scikit-learn tells an estimator that takes no callbacks."""
        raise AttributeError("KernelSearchCV takes no callbacks. Use verbose=1 for a progress bar.")

    def _check_parameters(self) -> None:
        if not hasattr(self.estimator, "fit") or isinstance(self.estimator, type):
            raise ParameterError(f"estimator must be an estimator object, got {self.estimator!r}.")
        if self.param_grid is None:
            find_tunable_model(self.estimator)
        elif not isinstance(self.param_grid, dict | list):
            raise ParameterError(
                f"param_grid must be a dict, a list or None, got {self.param_grid!r}."
            )
        if not (isinstance(self.refit, bool | np.bool_ | str) or callable(self.refit)):
            raise ParameterError(
                f"refit must be True, False, a metric's name or a callable; got {self.refit!r}."
            )
        if not isinstance(self.error_score, Real):
            check_option("error_score, if not a number,", self.error_score, ("raise",))
        if self.n_jobs is not None:
            check_number("n_jobs", self.n_jobs, integer=True)
        if not isinstance(self.pre_dispatch, str):
            check_number("pre_dispatch", self.pre_dispatch, at_least=1, integer=True)
        check_flags(return_train_score=self.return_train_score)

    def _check_refit_among(self, names: Collection[str]) -> None:
        if self.refit and not callable(self.refit) and self.refit not in names:
            raise ValueError(
                "For multi-metric scoring, the parameter refit must be set to a scorer key "
                f"({', '.join(map(repr, names))}), a callable or False; got {self.refit!r}."
            )

    def _distribute(
        self, params: dict[str, Any], scoring: Scoring
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Hand `scoring` its metadata, and return that of the estimator and of the splitter."""
        if routing_enabled():
            routed = process_routing(self, "fit", **params)
            scoring.route(routed["scorer"]["score"])
            return dict(routed["estimator"]["fit"]), dict(routed["splitter"]["split"])
        groups = params.pop("groups", None)
        if params.get("sample_weight") is not None:
            scoring.weigh(params["sample_weight"])
        return params, {"groups": groups}

    def _split(self, data: Dataset, params: dict[str, Any]) -> list[Split]:
        y = decode_byte_labels(data.y)
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        folds = list(cv.split(data.X, y, **params))
        if self.param_grid is None and isinstance(self.cv, Integral | None):
            folds = make_default_folds(data, self._encode_labels(data), len(folds)) or folds
        splits = []
        for parts in folds:
            # Indexing turns masks and negative positions into plain positions.
            train, test = (np.arange(count_rows(data.X))[np.asarray(part)] for part in parts)
            splits.append(Split(train, (test, train) if self.return_train_score else (test,)))
        return splits

    def _encode_labels(self, data: Dataset) -> Indices | None:
        """Return each row's class index, or None for a regression or for several outputs."""
        if not is_classifier(self.estimator) or np.prod(np.shape(data.y)[1:]) > 1:
            return None
        return check_labels(data.y, count_rows(data.X))[1]

    def _search_adaptively(self, job: Job, splits: list[Split], evaluate: Evaluator) -> list[Trial]:
        labels = self._encode_labels(job.data)
        strata = np.zeros(count_rows(job.data.X), np.intp) if labels is None else labels
        evaluate.prefers_threads = is_ours(find_tunable_model(self.estimator)[1])
        params = job.data.fit_params.items()
        weights = next((value for name, value in params if name.endswith("sample_weight")), None)
        weights = check_sample_weight(weights, len(strata))
        job = replace(job, dense_y=np.asarray(as_dense(job.data.y)), weights=weights)
        search = AdaptiveSearch(self.estimator, job, evaluate, self.refit, self._objective)
        return search.run(splits, strata)

    def _choose_best(self, trials: list[Trial]) -> None:
        results = self.cv_results_
        if callable(self.refit):
            index = self.refit(results)
            if not isinstance(index, Integral):
                raise TypeError(f"best_index_ returned is not an integer: refit gave {index!r}.")
            if not 0 <= int(index) < len(results["params"]):
                raise IndexError(f"best_index_ index out of range: refit gave {index}.")
        else:
            metric = self.refit if self.multimetric_ else "score"
            # With a grid, all correlations are 0 and the first of the best candidates wins.
            correlations = [sum(o.correlation for o in trial.outcomes) for trial in trials]
            index = np.lexsort((np.negative(correlations), results[f"rank_test_{metric}"]))[0]
            self.best_score_ = results[f"mean_test_{metric}"][index]
            if self.param_grid is not None:
                warn_of_rising_edges(results, metric, index, self.n_splits_)
        self.best_index_, self.best_params_ = index, results["params"][index]

    def _refit_best(self, data: Dataset) -> None:
        self.best_estimator_ = best = configure(self.estimator, self.best_params_)
        started = perf_counter()
        best.fit(data.X, *(() if data.y is None else (data.y,)), **data.fit_params)
        self.refit_time_ = perf_counter() - started
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_


# What an earlier fit may have set and this one may not.
_OPTIONAL_ATTRIBUTES = (
    "best_estimator_",
    "best_index_",
    "best_params_",
    "best_score_",
    "feature_names_in_",
    "refit_time_",
)
