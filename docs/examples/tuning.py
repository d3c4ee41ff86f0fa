"""Draw an SVM's scores over C and gamma, and the candidates of a search without a grid."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from gramian import SVC, KernelSearchCV

X, y = load_digits(return_X_y=True)
C, gamma = np.logspace(-1, 3, 9), np.logspace(-5, -2, 7)
grid = KernelSearchCV(SVC(), {"C": C, "gamma": gamma}, cv=3).fit(X, y)
search = KernelSearchCV(SVC(), cv=3).fit(X, y)

figure, ax = plt.subplots(figsize=(7.2, 4.4), layout="constrained")
scores = grid.cv_results_["mean_test_score"].reshape(len(C), len(gamma))
levels = [0.85, 0.9, 0.93, 0.95, 0.96, 0.97, 0.98]
colours = plt.colormaps["Blues"](np.linspace(0, 0.7, len(levels)))
bands = ax.contourf(gamma, C, scores, levels, colors=colours, extend="min")
figure.colorbar(bands, label="Cross-validated accuracy")

results = search.cv_results_
tried = np.c_[results["param_gamma"], results["param_C"]]
on_all_rows = results["n_rows"] == results["n_rows"].max()
ax.scatter(*tried[~on_all_rows].T, s=70, c="none", edgecolors="black", label="Tried on a sample")
ax.scatter(*tried[on_all_rows].T, s=16, c="black", label="Tried on all rows")
ax.scatter(*tried[search.best_index_], s=220, c="tab:orange", marker="*", label="Chosen")
ax.set(xscale="log", yscale="log", xlabel="gamma", ylabel="C", xlim=gamma[[0, -1]], ylim=C[[0, -1]])
ax.legend(loc="lower left")
figure.savefig("tuning.png", dpi=90)
