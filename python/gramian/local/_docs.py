"""The parts of their docstrings that the two local models share."""

from gramian._docstrings import with_sections

_PARAMETERS = """
    cell_size : int, default=2000
        About the most rows that a cell has of its own. It also trains on a quarter as many nearby
        rows. Larger cells are slower and more accurate. Data of up to this size gets one model.
    n_jobs : int, optional
        How many cells are fitted at once. The default keeps all cores busy with threads. Under
        ``joblib.parallel_config``, its backend and ``n_jobs`` apply. For a Dask array, Dask's
        scheduler decides.
    random_state : int, RandomState or None, default=0
        Chooses the sample from which cells are built, and seeds the cells' estimators if they have
        no seed.
    verbose : int, default=0
        Show a progress bar.
"""

_ATTRIBUTES = """
    estimator_ : estimator
        The unfitted estimator that the cells copy, with its tuned parameters if it is the default.
        Its encoders pass unknown categories, since a cell sees only some.
    scale_ : ndarray of shape (n_features_in_,) or None
        What the default estimator's columns are divided by, if their units differ widely.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the training data has column names.
"""

documented = with_sections({"parameters": _PARAMETERS, "attributes": _ATTRIBUTES})
