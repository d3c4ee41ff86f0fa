"""Kernel ridge regression that chooses its own alpha."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer, r2_score
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing

from gramian._base.estimator import atomic, public
from gramian._base.resolver import (
    KernelLike,
    allowing_unused_settings,
    is_precomputed,
    outline_kernel,
)
from gramian._checks import ParameterError, as_real, check_flags, check_number, take_rows
from gramian._gram.matrix import GramMatrix
from gramian._linalg.dense import divide_or_zero
from gramian._lowrank.landmarks import uses_landmarks
from gramian._runtime import tuning
from gramian._runtime.warning_scopes import emit_warning
from gramian._types import Float64, Indices, MatrixLike
from gramian.kernels import Gamma
from gramian.ridge._axes import is_narrow
from gramian.ridge._boundary import warn_of_boundary_alphas
from gramian.ridge._estimator import BaseRidge, KernelRidge
from gramian.ridge._leave_one_out import LeaveOneOut
from gramian.ridge._problem import ROUNDING_ALLOWED, RidgeProblem
from gramian.ridge._solver import solve_ridge
from gramian.ridge._spectrum import KernelSpectrum, Spectrum

type _Split = tuple[Indices, Indices]
# For each alpha: the test rows, and their predictions.
type _FoldPredictions = Iterator[tuple[Indices, Float64]]

# The estimates of rounding are bounds, and a score averages over the rows.
_WORTH_A_WARNING = 1e-2


@public
class KernelRidgeCV(BaseRidge):
    """Kernel ridge regression that chooses `alpha` by exact leave-one-out cross-validation.

    One eigendecomposition gives the errors for all alphas and targets. For n rows it takes time as
    n^3 and 40 n^2 bytes; on m landmarks, or with m explicit features, time as n m^2 and 64 m^2
    bytes. The fitted model is that of `KernelRidge` at `alpha_`.

    Parameters
    ----------
    alphas : array-like of shape (n_alphas,), default=(0.1, 1.0, 10.0)
        The penalties to try. They must be positive, or with `cv` at least 0. The first wins a tie.
        It warns if the best of three or more is the smallest or largest, and the held-out error
        clearly still falls there.
    kernel : str, kernel object or callable, default="linear"
        As for `KernelRidge`.
    gamma, degree, coef0, kernel_params
        As for `KernelRidge`. Leave-one-out settles a rule such as ``"scale"`` once, on all rows.
    fit_intercept : bool, default=False
        Whether to fit a constant, which is not penalised, and is fitted anew without each row.
    n_components, landmarks, random_state
        As for `KernelRidge`. A row that leave-one-out leaves out remains a landmark.
    scoring : str, callable or None, default=None
        A scorer's name, or ``scorer(estimator, X, y)``, whose ``estimator.predict(X)`` gives the
        held-out predictions. None is the negative mean of the weighted squared errors, or with
        `cv` it is R^2, as in ``RidgeCV``.
    cv : int, splitter, iterable of splits or None, default=None
        None is leave-one-out. Otherwise the score is the mean over the folds, as in
        ``GridSearchCV``, and the kernel matrix need not fit in memory.
    store_cv_results : bool, default=False
        Whether to keep `cv_results_`. It needs ``cv=None``.
    alpha_per_target : bool, default=False
        Whether each target gets an alpha of its own.
    tol, max_iter
        As for `KernelRidge`, for the final model and those of the folds.

    Attributes
    ----------
    alpha_ : float or ndarray of shape (n_targets,)
        The best alpha. An array with `alpha_per_target` and several targets.
    best_score_ : float or ndarray of shape (n_targets,)
        Its score.
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        With `store_cv_results`: each row's squared leave-one-out error times its weight or, with
        `scoring`, its leave-one-out prediction.
    dual_coef_, intercept_, X_fit_, component_indices_, n_iter_, gamma_
        As for `KernelRidge`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the training data has column names.

    Examples
    --------
    >>> import numpy as np
    >>> from gramian import KernelRidgeCV
    >>> random = np.random.default_rng(0)
    >>> X = random.uniform(0, 6, (200, 1))
    >>> Y = np.sin(X) + random.normal(size=(200, 2)) * [0.01, 1]
    >>> model = KernelRidgeCV([1e-4, 1e-2, 1], kernel="rbf", alpha_per_target=True).fit(X, Y)
    >>> model.alpha_.tolist()
    [0.0001, 1.0]
    """

    # Under metadata routing, the splitter requests `groups`.
    __metadata_request__fit: ClassVar = {"groups": UNUSED}
    _state_schema = "ridge_cv"
    _read_only = BaseRidge._read_only | {"alpha_", "best_score_", "cv_results_"}

    def __init__(
        self,
        alphas: MatrixLike = (0.1, 1.0, 10.0),
        *,
        kernel: KernelLike = "linear",
        gamma: Gamma = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = False,
        n_components: int | None = None,
        landmarks: str | MatrixLike = "uniform",
        scoring: Any = None,
        cv: Any = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        tol: float = 1e-7,
        max_iter: int = 1000,
        random_state: Any = None,
    ) -> None:
        self._keep_parameters(locals())

    @atomic
    def fit(
        self,
        /,
        X: MatrixLike,
        y: MatrixLike,
        sample_weight: MatrixLike = None,
        *,
        groups: MatrixLike = None,
        **params: Any,
    ) -> Self:
        """Choose alpha, and fit the model with it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, its values, of shape (n_samples, n_samples).
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : float or array-like of shape (n_samples,), optional
            It weighs both the fits and the scores. A row is left out with all its weight.
        groups : array-like of shape (n_samples,), optional
            For a `cv` that keeps groups together.
        **params
            Only with metadata routing: other metadata that `cv` has requested.

        Returns
        -------
        self
        """
        alphas = self._check_choices(groups)
        split_params = self._route_split_params(sample_weight, groups, params)
        X, y, sample_weight = self._check_training_data(X, y, sample_weight)
        gram = self._fit_gram(X, sample_weight)
        problem = self._problem(y, sample_weight, alphas)
        is_shared = not self.alpha_per_target or problem.targets.shape[1] == 1
        score = _Score(self.scoring, y, sample_weight, is_shared)
        self.__dict__.pop("cv_results_", None)
        if self.cv is None:
            gram, problem, landmarks = self._on_landmarks(gram, problem)
            spectrum, units = self._leave_one_out(gram, problem, landmarks, score)
        else:
            splits = _check_splits(self.cv, X, y, split_params, problem.weights)
            scaled, units = problem.in_own_units()
            spectrum = self._spectrum_for_folds(gram, scaled, splits)
            folds = [
                self._predict_by_refits(X, problem, train, test, score.weights)
                if spectrum is None
                else _predict_by_spectrum(spectrum, problem, units, test)
                for train, test in splits
            ]
            results = [_evaluate_fold(fold, problem, units, score) for fold in folds]
            scores, errors = zip(*results, strict=True)
            best_indices = self._choose(alphas, np.mean(scores, axis=0))
            warn_of_boundary_alphas(scaled, best_indices, np.stack(errors, axis=1), units)
            gram, problem, landmarks = self._on_landmarks(gram, problem)
        chosen, start = np.full(len(units), self.alpha_), None
        if isinstance(spectrum, KernelSpectrum):
            start = spectrum.model(chosen).times(lambda outputs: units * outputs)
        del spectrum  # makes room for the solver
        problem = replace(problem, alphas=chosen, expects_solved_start=start is not None)
        fit = solve_ridge(gram, problem, problem.routes(gram, landmarks), start)
        self._keep(gram, fit, "raise alphas")
        self._keep_problem(problem, fit, y.ndim)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata: `sample_weight` to this estimator, the rest to `cv`."""
        mapping = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(splitter=self.cv, method_mapping=mapping)

    def _route_split_params(
        self, sample_weight: MatrixLike, groups: MatrixLike, params: dict[str, Any]
    ) -> dict[str, Any]:
        """Return the keyword arguments for the `split` method of `cv`."""
        if get_config()["enable_metadata_routing"]:
            metadata = params | {"sample_weight": sample_weight, "groups": groups}
            metadata = {name: value for name, value in metadata.items() if value is not None}
            return dict(process_routing(self, "fit", **metadata)["splitter"]["split"])
        if params:
            raise TypeError(
                f"fit got the unexpected keyword arguments {sorted(params)}. Passing them to cv "
                "needs sklearn.set_config(enable_metadata_routing=True)."
            )
        return {"groups": groups}

    def _check_choices(self, groups: MatrixLike) -> Float64:
        """Check the parameters of the cross-validation, and return the alphas."""
        check_flags(store_cv_results=self.store_cv_results, alpha_per_target=self.alpha_per_target)
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise ParameterError(
                f"scoring must be a scorer's name, a callable or None, got {self.scoring!r}."
            )
        if self.cv is not None and self.store_cv_results:
            raise ParameterError("store_cv_results=True needs cv=None, which is leave-one-out.")
        if self.cv is None and groups is not None:
            raise ParameterError("groups needs a cv that uses them, such as GroupKFold().")
        alphas = np.atleast_1d(as_real(self.alphas, "alphas"))
        if alphas.ndim != 1 or len(alphas) == 0:
            raise ParameterError(f"alphas must be a list of numbers, got {self.alphas!r}.")
        above, at_least = (0, None) if self.cv is None else (None, 0)
        return np.array(
            [
                check_number(f"alphas[{number}]", alpha, above=above, at_least=at_least)
                for number, alpha in enumerate(alphas.tolist())
            ]
        )

    def _choose(self, alphas: Float64, scores: Float64, unit: Float64 | float = 1.0) -> Indices:
        """Keep the best alpha of each column of `scores`, and return their row indices."""
        scores = np.where(np.isnan(scores), -np.inf, scores)
        if (scores.max(axis=0) == -np.inf).any():
            raise ValueError(
                "No alpha has a finite score. Check scoring, and that each fold of cv holds out "
                "enough rows for it."
            )
        best_indices: Indices = scores.argmax(axis=0)
        with np.errstate(over="ignore"):
            best, chosen = scores.max(axis=0) * unit * unit, alphas[best_indices]
        self.alpha_: Any = chosen if len(chosen) > 1 else float(chosen[0])
        self.best_score_: Any = best if len(best) > 1 else float(best[0])
        return best_indices

    def _leave_one_out(
        self, gram: GramMatrix, problem: RidgeProblem, landmarks: Indices | None, score: _Score
    ) -> tuple[Spectrum | None, Float64]:
        """Choose alpha, and return the spectrum, if there is one, with its targets' units."""
        alphas, weights = problem.alphas, problem.weights
        if np.count_nonzero(weights) < 2:
            raise ValueError("Leave-one-out needs 2 samples with weight, but there is 1 sample.")
        keeps_predictions = self.store_cv_results or self.scoring is not None
        found = LeaveOneOut(gram, problem, landmarks, keeps_predictions=keeps_predictions)
        if (lost := alphas[found.rounding > _WORTH_A_WARNING]).size:
            advice = gram.scaling_advice(getattr(self, "feature_names_in_", None))
            emit_warning(
                f"Rounding may have spoilt the leave-one-out scores of {len(lost)} of the alphas, "
                f"up to {lost.max():.3g}. Leave those out, or scale the kernel. {advice}".strip(),
                ConvergenceWarning,
            )
        count = len(score.y)  # the user's landmarks may follow the training rows
        results, losses = found.predictions[:count], found.subset_losses.sum(axis=1)
        if self.scoring is not None:
            scores = np.array([score(values) for values in results.transpose(2, 0, 1)])
            best_indices = self._choose(alphas, scores)
        elif score.is_shared:
            unit = found.units.max() or 1.0
            losses = (losses * (found.units / unit) ** 2).mean(axis=1, keepdims=True)
            best_indices = self._choose(alphas, -losses / count, unit)
        else:
            best_indices = self._choose(alphas, -losses / count, found.units)
        subset_errors = found.subset_losses * (found.subset_losses.shape[1] / weights.sum())
        warn_of_boundary_alphas(found.problem, best_indices, subset_errors, found.units)
        if self.store_cv_results:
            if self.scoring is None:
                results -= problem.targets[:count, :, None]
                results *= np.sqrt(weights)[:count, None, None]
                results **= 2
            self.cv_results_ = results.reshape(*score.y.shape, len(alphas))
        return found.spectrum, found.units

    def _spectrum_for_folds(
        self, gram: GramMatrix, problem: RidgeProblem, splits: list[_Split]
    ) -> Spectrum | None:
        """Return one decomposition for all folds, if it gives what fits would, and sooner."""
        size, width = problem.targets.shape
        # For each alpha, a fold saves a fit and its targets, but inverts a block on its test rows.
        shares = np.array([len(test) / size for _, test in splits])
        saved_choleskys = (2 * (1 - shares) ** 3 + 30 * width / size - 3 * shares**2).sum()
        if (
            len(problem.alphas) * saved_choleskys < tuning.EIGH_IN_CHOLESKYS
            or uses_landmarks(self)
            or problem.alphas.min() == 0
            or not tuning.has_room(20 * size**2)
            or is_narrow(gram, problem.weights)
            # A kernel that depends on the training rows differs from fold to fold.
            or gram.kernel.needs_whole_set
            or outline_kernel(self)[1]
            or not all(np.array_equal(np.sort(np.r_[split]), np.arange(size)) for split in splits)
            or not all(problem.weights[train].any() for train, _ in splits)
        ):
            return None
        with np.errstate(divide="ignore", over="ignore"):  # `rounding` tells a singular system
            spectrum = KernelSpectrum(gram, problem)
        is_whole = len(spectrum.used) == np.count_nonzero(problem.weights)
        is_exact = spectrum.is_definite and spectrum.rounding.max() <= ROUNDING_ALLOWED
        return spectrum if is_whole and is_exact else None

    def _predict_by_refits(
        self,
        X: Any,
        problem: RidgeProblem,
        train: Indices,
        test: Indices,
        sample_weight: Float64 | None,
    ) -> _FoldPredictions:
        """Yield a fold's predictions for each alpha. One fit takes several, as further targets."""
        shared = self.get_params(deep=False).keys() & KernelRidge().get_params().keys()
        template = KernelRidge(**{name: getattr(self, name) for name in shared})
        X_train, X_test = take_rows(X, train), take_rows(X, test)
        if is_precomputed(self.kernel):
            X_train, X_test = X_train[:, train], X_test[:, train]
        targets = problem.targets[train]
        for part in tuning.blocks(len(problem.alphas), targets.size):
            alphas = problem.alphas[part]
            model = clone(template).set_params(alpha=alphas.repeat(targets.shape[1]))
            model._column_names = getattr(self, "feature_names_in_", None)
            weights = None if sample_weight is None else problem.weights[train]
            with allowing_unused_settings():  # they have been reported
                model.fit(X_train, np.tile(targets, len(alphas)), weights)
            yield from ((test, values) for values in np.hsplit(model.predict(X_test), len(alphas)))


def _check_splits(
    cv: Any, X: Any, y: Float64, split_params: dict[str, Any], weights: Float64
) -> list[_Split]:
    """Return the training and test rows of each fold that has something to score."""
    rows = np.arange(len(y))
    folds = check_cv(cv).split(X, y, **split_params)
    splits = [(rows[train], rows[test]) for train, test in folds]
    if not (splits := [(train, test) for train, test in splits if weights[test].any()]):
        raise ValueError(f"cv={cv!r} gives no fold that holds out a row with weight.")
    return splits


def _predict_by_spectrum(
    spectrum: Spectrum, problem: RidgeProblem, units: Float64, test: Indices
) -> _FoldPredictions:
    """Yield a fold's predictions for each alpha."""
    test = test[problem.weights[test] > 0]
    targets, indices = problem.targets[test], np.searchsorted(spectrum.used, test)
    for errors in spectrum.fold_errors(indices):
        yield test, targets - units * errors


def _evaluate_fold(
    fold: _FoldPredictions, problem: RidgeProblem, units: Float64, score: _Score
) -> tuple[Float64, Float64]:
    """Return for each alpha its scores, and each target's mean squared error in `units`."""
    scores, errors = [], []
    for rows, predictions in fold:
        scores.append(score(predictions, rows))
        weights = problem.weights[rows]
        with np.errstate(invalid="ignore", over="ignore"):  # as in a singular system
            residuals = divide_or_zero(problem.targets[rows] - predictions, units)
            errors.append(weights @ np.square(residuals) / weights.sum())
    return np.array(scores), np.array(errors)


class _Predictions(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """The estimator that a scorer is given. Its X are the predictions."""

    def predict(self, X: Float64) -> Float64:
        return X


class _Score:
    """Scores held-out predictions: all targets together if `is_shared`, or each by itself."""

    def __init__(self, scoring: Any, y: Float64, weights: Float64 | None, is_shared: bool) -> None:
        self._scorer = None if scoring is None else get_scorer(scoring)
        self.y, self.weights, self.is_shared = y, weights, is_shared

    def __call__(self, predictions: Float64, rows: Indices | slice = slice(None)) -> Float64:
        y = self.y[rows]
        weights = None if self.weights is None else self.weights[rows]
        predictions = predictions.reshape(y.shape)
        if not np.isfinite(predictions).all():
            return np.full(1 if self.is_shared else y.shape[1], np.nan)
        if self._scorer is None:
            average = "uniform_average" if self.is_shared else "raw_values"
            return np.ravel(r2_score(y, predictions, sample_weight=weights, multioutput=average))
        pairs = [(predictions, y)] if self.is_shared else zip(predictions.T, y.T, strict=True)
        options = {} if weights is None else {"sample_weight": weights}
        try:
            return np.array(
                [self._scorer(_Predictions(), *pair, **options) for pair in pairs], float
            )
        except TypeError as error:
            if options:
                error.add_note("With sample_weight, scoring must take that keyword, too.")
            raise
