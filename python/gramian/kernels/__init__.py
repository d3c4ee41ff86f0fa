"""Kernel objects: callable, tunable, and closed under sums, products and scaling.

Examples
--------
>>> from gramian.kernels import RBF, Linear
>>> kernel = 0.5 * RBF(gamma=2) + Linear()
>>> kernel([[0.0], [1.0]]).round(3)
array([[0.5  , 0.068],
       [0.068, 1.5  ]])
"""

from gramian.kernels._base import Constant, Kernel, Product, Scaled, Sum
from gramian.kernels._columns import Columns
from gramian.kernels._distances import RBF, AdditiveChi2, Chi2, Laplacian, Matern
from gramian.kernels._gamma import Gamma as Gamma
from gramian.kernels._similarities import (
    Cosine,
    Intersection,
    Linear,
    Polynomial,
    Sigmoid,
    Tanimoto,
)

__all__ = [
    "RBF",
    "AdditiveChi2",
    "Chi2",
    "Columns",
    "Constant",
    "Cosine",
    "Intersection",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "Polynomial",
    "Product",
    "Scaled",
    "Sigmoid",
    "Sum",
    "Tanimoto",
]

# Saved models name a class by this module, so that they survive a move of its file.
for _name in __all__:
    globals()[_name].__module__ = __name__
