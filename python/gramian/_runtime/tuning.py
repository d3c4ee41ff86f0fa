"""Every memory budget, and the constants that choose between routes to the same answer.

Costs are in floating-point operations at the speed of a large float64 matrix product. Only their
ratios matter, and a factor of two does no harm.
"""

from collections.abc import Iterator
from typing import Any

from gramian import _core
from gramian._runtime.process import memory_limit

# Memory, in values

# A temporary block, and one that is to stay in the cache.
BLOCK_VALUES, CACHED_VALUES = 2**22, 2**15
# The landmarks' columns that are kept unless they are very expensive, and the factor of pivots.
LANDMARK_VALUES = 2**25
# A preconditioner's low-rank factor, and sparse rows that are made dense (QR then takes a minute).
FACTOR_VALUES = DENSIFIED_VALUES = 2**26
# The rows that the core packs at a time, when it sums over them.
PACKED_ROWS = 2**15
# Storing less of a Gram matrix saves too little time for the memory.
LEAST_STORED_SHARE = 0.25
# About the most kernel values, in bytes, that one solver of a search keeps for itself.
SOLVER_BYTES = 2**29
# NumPy's and SciPy's OpenBLAS each map a buffer of 32 MiB for every thread that calls them.
BLAS_BUFFER_BYTES = 2**26

# Costs

# Reading one float64 from main memory.
READ = 120
# One of the core's multiply-adds, and one value of a user's function.
MULTIPLY_ADD, CALLABLE_VALUE = 2.2, 5000
# What Python adds to an iteration, and work that takes longer than idle threads spin for.
PYTHON_STEP, LONG_CALL = 1e7, 2e10
# An eigendecomposition, in Cholesky factorisations.
EIGH_IN_CHOLESKYS = 24

# Ridge and logistic regression

# Passes that a well preconditioned solve takes, with the making of its preconditioner.
FEWEST_PASSES = 16
# The candidates that pivoted Cholesky draws at a time, and the rows of a Cholesky factor's panel.
PIVOT_CANDIDATES, PANEL_ROWS = 160, 384
# The columns in large units that a linear model's preconditioner takes out: always, and at most.
FEWEST_PIVOTS, MOST_PIVOTS = 8, 32
# The scatter matrix of more would take far more time and memory than sparse rows do.
MOST_SPARSE_COLUMNS = 2000
# The rows that estimate a Hessian: for each coarse function, and at least.
SAMPLES_PER_FUNCTION, FEWEST_SAMPLES = 8, 1000
# The share of a pass over the Gram matrix that sets the rank of logistic regression's factor.
PASSES_FOR_PIVOTS = 0.4
# A coarse part that costs next to nothing, and the most by which a hard problem multiplies a rank.
SMALL_RANK, MOST_RAISED = 200, 3
# The fits that leave-one-out may spend on rows whose closed form is lost in rounding.
MOST_REFITS = 100

# Kernel PCA

# With fewer rows, a pass costs too little for a better start or float32 to pay.
MANY_ROWS = 3000
# The triangle of up to this many rows stays in the last-level cache.
CACHED_ROWS = 2250
# The rows of the narrowest Lanczos block, and the steps that a wide one usually takes.
NARROW_BLOCK, TYPICAL_STEPS = 4, 10
# A factor of the Gram matrix pays if it has at most this many columns for each row.
NARROW_SHARE = 0.6

# Searches

# Processes get about this many tasks each: few enough to share work, enough to end together.
TASKS_PER_PROCESS = 3
# The core holds all the solutions of one call at once.
LONGEST_NATIVE_PATH = 12
# On more rows, ridge spends its time in factorisations, which gain little from concurrent fits.
LAPACK_BOUND_ROWS = 500

# ONNX graphs

# A temporary block, and the rows that make it worth ONNX Runtime's while to pack a basis.
ONNX_BLOCK_VALUES, ONNX_FEWEST_ROWS = 2**18, 64
# Columns with a smaller share of non-zeros are stored as sparse, unless they make this few values.
ONNX_SPARSE_SHARE, ONNX_DENSIFIED_VALUES = 1 / 64, 2**22


def cap_to_rlimits(byte_count: float, fraction: float = 0.25) -> int:
    """Cap an optional allocation at `fraction` of what RLIMIT_AS and RLIMIT_DATA leave."""
    return int(min(byte_count, fraction * _core.measure_allocatable_bytes()))


def cap_value_count(value_count: int) -> int:
    """Apply `cap_to_rlimits` to a number of float64 values."""
    return cap_to_rlimits(8 * value_count) // 8


def kernel_budget() -> int:
    """Return the bytes that a fit, or all fits of a search, may spend on saving time."""
    return cap_to_rlimits(memory_limit() // 4)


def has_room(size: float) -> bool:
    """Tell whether a solver may take these bytes for features or for a preconditioner."""
    return size <= (cap_to_rlimits(2**26) if size < 2**26 else min(kernel_budget(), 2**32))


def can_factor(rows: int) -> bool:
    """Tell whether ridge may take a Cholesky factor without being asked to."""
    return rows < 2**11 or 4 * rows**2 < cap_to_rlimits(memory_limit() / 2, fraction=0.5)


def cache_bytes(megabytes: float) -> int:
    """Return an SVM's `cache_size` in bytes, within what the process can allocate."""
    size = float(megabytes) * 2**20
    return cap_to_rlimits(size if size < 2**28 else min(size, memory_limit() / 2))


def streaming_cost(X: Any, width: int) -> float:
    """Return the cost of multiplying a stored matrix by `width` vectors."""
    return float(X.size * (READ + (60 if hasattr(X, "nnz") else 2.5) * width))


def batches(count: int, height: int) -> Iterator[slice]:
    """Divide `count` rows into slices of this height."""
    return (slice(start, min(start + height, count)) for start in range(0, count, height))


def blocks(count: int, width: int, least: int = 1) -> Iterator[slice]:
    """Divide `count` rows of this width into temporary blocks, of at least `least` rows."""
    return batches(count, max(least, BLOCK_VALUES // max(width, 1)))


def require_memory(size: int, task: str, alternative: str) -> None:
    """Refuse a task of `size` bytes that cannot fit, before the system has to kill the process."""
    if size <= 2**26:
        return
    limit, allocatable_bytes = memory_limit(), _core.measure_allocatable_bytes()
    if size > min(limit, allocatable_bytes):
        needed = f"{size / 1e9:,.1f}" if size < 10**21 else f"over {10**12:,}"
        available = f"there are {limit / 1e9:,.1f} GB of memory"
        if allocatable_bytes < limit:
            available = f"ulimit -v or -d leaves {allocatable_bytes / 1e9:,.2f} GB of memory"
        raise MemoryError(f"{task} needs {needed} GB, but {available}. {alternative}")


def estimate_svm_bytes(class_count: int, support_count: int) -> int:
    """Return the size of an SVM's solution: its coefficients, and statistics of each class pair."""
    pair_count = max(1, class_count * (class_count - 1) // 2)
    return 8 * max(1, class_count - 1) * support_count + 100 * pair_count


def require_classifier_memory(byte_count: int, class_count: int, row_count: int) -> None:
    """Apply `require_memory` to a fit whose size grows with `class_count`."""
    require_memory(
        byte_count,
        f"A model of {class_count:,} classes and {row_count:,} samples",
        "Check that y holds classes, and not a quantity to regress on.",
    )
