"""Models that leave for other libraries, or arrive from them."""

from gramian.exchange._conversion import from_sklearn, to_sklearn
from gramian.exchange._patch import patch_sklearn, unpatch_sklearn

__all__ = ["from_sklearn", "patch_sklearn", "to_sklearn", "unpatch_sklearn"]
