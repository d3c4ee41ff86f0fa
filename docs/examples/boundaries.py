"""Draw an SVM's boundary, margins and support vectors: for four kernels, and over gamma and C."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from gramian import SVC

X, y = make_moons(2200, noise=0.25, random_state=0)
X, X_test, y, y_test = train_test_split(X, y, train_size=200, random_state=0)
scaler = StandardScaler().fit(X)
X, X_test = scaler.transform(X), scaler.transform(X_test)
grid = np.meshgrid(*[np.linspace(-2.7, 2.7, 250)] * 2)


def draw(ax, model, title):
    """Fit the model, and draw it with its accuracy on the training and the test rows."""
    model.fit(X, y)
    margin = model.decision_function(np.dstack(grid).reshape(-1, 2)).reshape(grid[0].shape)
    ax.contourf(*grid, margin, [-np.inf, 0, np.inf], colors=["tab:blue", "tab:orange"], alpha=0.15)
    ax.contour(*grid, margin, [-1, 0, 1], colors="black", linewidths=1, linestyles=[":", "-", ":"])
    ax.scatter(*X.T, c=["tab:orange" if label else "tab:blue" for label in y], s=10)
    ax.scatter(*model.support_vectors_.T, s=28, c="none", edgecolors="black", linewidths=0.5)
    scores = f"train {model.score(X, y):.0%}, test {model.score(X_test, y_test):.0%}"
    caption = f"{scores}\n{len(model.support_)} support vectors"
    ax.set(title=title, xlabel=caption, xticks=[], yticks=[])


models = {
    "Linear": SVC(kernel="linear", C=10),
    "Polynomial, degree 3": SVC(kernel="poly", gamma=1, coef0=1, C=10),
    "Sigmoid": SVC(kernel="sigmoid", gamma=0.3, coef0=-1, C=10),
    "RBF": SVC(kernel="rbf", gamma=0.5, C=10),
}
figure, axes = plt.subplots(1, 4, figsize=(10.4, 3.2), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    draw(ax, model, name)
figure.savefig("boundaries.png", dpi=90)

figure, (top, bottom) = plt.subplots(2, 3, figsize=(9, 7), layout="constrained")
figure.get_layout_engine().set(hspace=0.06)
for ax, gamma in zip(top, [0.02, 1, 50], strict=True):
    draw(ax, SVC(gamma=gamma, C=1), f"gamma={gamma}, C=1")
for ax, C in zip(bottom, [0.03, 3, 10_000], strict=True):
    draw(ax, SVC(gamma=1, C=C), f"gamma=1, C={C}")
figure.savefig("gamma_and_c.png", dpi=90)
