"""The parts of the SVMs' docstrings that they share."""

from gramian._docstrings import with_sections

_SECTIONS = {
    "parameters": """
    kernel : str, kernel object or callable, default="rbf"
        A name ("rbf", "linear", "poly", "sigmoid", "laplacian", "chi2", "additive_chi2", "cosine",
        "matern", "tanimoto", "intersection"); an object from `gramian.kernels`, whose open
        parameters the estimator fills; a function of two matrices that returns their Gram matrix;
        or "precomputed".
    degree : float, default=3
        The degree of the "poly" kernel.
    gamma : float, array of shape (n_features,), "scale" or "auto", default="scale"
        For a named kernel, or a kernel object without its own. "auto" is ``1 / n_features``.
        "scale" is ``1 / (n_features * X.var())``, or for "laplacian" and "chi2" 1 over the mean
        distance from the rows to their mean. It counts ``sample_weight``.
    coef0 : float, default=0.0
        The constant of the "poly" and "sigmoid" kernels.
    tol : float, default=1e-3
        The largest KKT gap, in float64, at which the solver stops.
    shrinking : bool, default=True
        Whether to set aside samples that have settled at a bound. It changes only the speed.
    cache_size : float, default=200
        The memory for cached kernel values, in MB, shared by all threads.
    verbose : bool, default=False
        Whether to show a progress bar.
    max_iter : int, default=-1
        The most SMO steps for each pair of classes, or -1 for no limit.
    warm_start : bool, default=False
        Whether `fit` starts from the last solution, if X has as many rows as it had then.
    """,
    "attributes": """
    support_ : ndarray of shape (n_SV,)
        The rows of X that are support vectors.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        Empty for a precomputed or callable kernel.
    n_support_ : ndarray of shape (n_classes,), or (1,) without classes
    dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_SV), or (1, n_SV)
        The signed coefficients of the support vectors, laid out as in scikit-learn.
    intercept_ : ndarray of shape (n_pairs,), or (1,) without classes
    coef_ : ndarray or sparse matrix of shape (n_pairs, n_features), or (1, n_features)
        Only with the linear kernel.
    gamma_ : float
        The value of gamma in use, if the kernel has exactly one.
    kkt_gap_ : ndarray of shape (n_pairs,), or float without classes
        The largest violation of the optimality conditions, in float64.
    dual_objective_ : ndarray of shape (n_pairs,), or float without classes
        The value of the dual objective, which the solver maximises. It is right to five digits or
        more.
    n_iter_ : ndarray of shape (n_pairs,), or int without classes
        The number of SMO steps.
    fit_status_ : int
        0 if the solver met ``tol``, and otherwise 1.
    shape_fit_ : tuple
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.
    """,
    "classifier_parameters": """
    probability : bool, default=False
        Whether to fit sigmoids by 5-fold cross-validation, for `predict_proba`. It does not change
        `predict`, which can differ from the most probable class.
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's samples. "balanced" gives all classes the same total.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class or for each pair.
    break_ties : bool, default=True
        Whether tied votes go to the more confident class, and not to the first.
    random_state : int, RandomState or None, default=None
        Draws the folds for ``probability=True``.
    """,
    "classifier_attributes": """
    classes_ : ndarray of shape (n_classes,)
    class_weight_ : ndarray of shape (n_classes,)
    probA_, probB_ : ndarray of shape (n_pairs,)
        The slopes and offsets of the sigmoids; empty unless ``probability=True``.
    """,
}

documented = with_sections(_SECTIONS)
