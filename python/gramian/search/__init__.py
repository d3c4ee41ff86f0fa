"""Parameter search that shares work between candidates.

A *path* is one fold and one setting of all parameters but the penalty. `_plan` divides the grid
into paths, `_workers` runs them in parallel, `_path` fits and scores one, and `_results`
gathers the outcomes. Paths share the prepared rows of `_folds` and the matrices of `_gram`.

Without a grid, `_adaptive` asks for one small set of candidates after another, from the lattice of
`_space`, on the growing samples of `_stages`. `_score_table` holds their outcomes, `_baseline` and
`_correlation` judge what the scorer cannot, and `_splits` makes the default folds.
"""

from gramian.search._search import KernelSearchCV

__all__ = ["KernelSearchCV"]
