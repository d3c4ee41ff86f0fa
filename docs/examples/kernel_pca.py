"""Draw linear PCA beside kernel PCA, on two moons and on two rings."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_circles, make_moons

from gramian import KernelPCA

problems = [
    (*make_moons(100, random_state=123), 15),
    (*make_circles(300, factor=0.3, noise=0.05, random_state=0), 5),
]
figure, rows = plt.subplots(2, 3, figsize=(9, 5.6), layout="constrained")
for axes, (X, y, gamma) in zip(rows, problems, strict=True):
    views = {
        "The input": X,
        "Linear PCA": KernelPCA(2, kernel="linear").fit_transform(X),
        f"RBF kernel PCA, gamma={gamma}": KernelPCA(2, kernel="rbf", gamma=gamma).fit_transform(X),
    }
    for ax, (title, points) in zip(axes, views.items(), strict=True):
        ax.scatter(*points.T, c=["tab:orange" if label else "tab:blue" for label in y], s=12)
        ax.set_title(title)
        if points is not X:
            ax.set(xlabel="Component 1", ylabel="Component 2")
figure.savefig("kernel_pca.png", dpi=90)
