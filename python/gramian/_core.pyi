# The C++ core. It checks shapes only: values and parameters are checked by the Python layer.
# `float32` selects float32 kernel values. Long calls release the GIL and can be interrupted.

from collections.abc import Callable

from gramian._gram.specification import Specification
from gramian._types import Float64, Floats, Indices, Matrix

instruction_set: str
# Those that both this CPU and this build support, from the lowest.
available_instruction_sets: list[str]

# Also tells whether the values are finite.
def gram(
    kernel: Specification, X: Matrix, Y: Matrix | None, float32: bool, /
) -> tuple[Floats, bool]: ...
def diagonal(kernel: Specification, X: Matrix, float32: bool, /) -> Floats: ...
def matmul(kernel: Specification, X: Matrix, Y: Matrix, V: Floats, float32: bool, /) -> Float64: ...
def symmetric_matmul(kernel: Specification, X: Matrix, V: Floats, float32: bool, /) -> Float64: ...

# cpp/gram/normal_product.hpp describes these. The last row of f holds the offsets.
def apply_curvature(outputs: Float64, weights: Float64, chances: Float64 | None, /) -> None: ...
def normal_product(
    kernel: Specification,
    X: Matrix,
    Y: Matrix,
    f: Float64,
    weights: Float64,
    chances: Float64 | None,
    float32: bool,
    /,
) -> Float64: ...

class GramOperator:
    def __init__(
        self, kernel: Specification, X: Matrix, float32: bool, stored_bytes: int, /
    ) -> None: ...
    def matmul(self, V: Floats, /) -> Float64: ...

def is_positive_definite(kernel: Specification, /) -> bool: ...

# In multiply-adds. Above the first limit, it pays to store a value for reading in long runs, and
# above the second, for reading one at a time.
def value_cost(kernel: Specification, X: Matrix, /) -> float: ...

cost_worth_storing: float
cost_worth_looking_up: float

def parts_fit_float32(kernel: Specification, X: Matrix, /) -> bool: ...
def all_finite(X: Matrix, /) -> bool: ...
def entry_variance(X: Matrix, weights: Float64 | None, /) -> float: ...
def available_threads() -> int: ...
def measure_allocatable_bytes() -> float:
    """Return the bytes that RLIMIT_AS and RLIMIT_DATA still allow, or infinity without them."""

def cap_thread_count(requested_count: int, buffer_bytes: float, /) -> int:
    """Return how many new threads, each with `buffer_bytes`, fit in a quarter of those bytes."""

def limit_threads(limit: int, /) -> None: ...
def fix_threads(count: int, /) -> None: ...
def allow_all_places() -> None: ...
def pause_openmp_before_forks() -> None: ...
def prepare_for_exit() -> None: ...

# cpp/svm/train.hpp describes the arguments. Returns a row for each penalty and pair, with the
# columns of `gramian.svm._base.Outcomes`, and writes the solution to `coefficients`.
def train_svm(
    *,
    kernel: Specification,
    X: Matrix,
    formulation: str,
    rows: Indices,
    class_starts: Indices,
    bounds: Float64,
    targets: Float64,
    folds: Indices,
    weights: Float64,
    coefficients: Float64,
    penalties: list[float],
    nu: float,
    epsilon: float,
    tol: float,
    step_limit: int,
    cache_bytes: int,
    shrinking: bool,
    report: Callable[[int, float], None],
) -> Float64: ...

# `output` is a name from the enum in cpp/svm/predictor.hpp.
class SvmPredictor:
    def __init__(
        self,
        kernel: Specification,
        support_vectors: Matrix,
        support: Indices,
        class_starts: Indices,
        coefficients: Float64,
        intercepts: Float64,
        slopes: Float64,
        offsets: Float64,
        normals: Float64 | None,
        /,
    ) -> None: ...
    def predict(self, X: Matrix, output: str, /) -> Float64: ...

# X @ normal, with the same bits for a row in any place and storage.
def project(X: Matrix, normal: Float64, /) -> Float64: ...

# cpp/local/cell_tree.hpp describes the arguments. `children` and `reaches` have two columns.
class CellTree:
    def __init__(
        self, normals: Matrix, thresholds: Float64, children: Indices, reaches: Float64, /
    ) -> None: ...
    # The values, column indices and row starts of a CSR matrix of each row's share in each cell.
    def locate(self, X: Matrix, /) -> tuple[Float64, Indices, Indices]: ...
