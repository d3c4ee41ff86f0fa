"""Draw two rings, and the same points in two coordinates of the degree-2 feature map."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_circles

from gramian.kernels import Polynomial

X, ring = make_circles(300, factor=0.4, noise=0.06, random_state=0)
phi = Polynomial(degree=2, gamma=1, coef0=1).feature_map(X)
colours = ["tab:orange" if inner else "tab:blue" for inner in ring]

figure, (left, right) = plt.subplots(1, 2, figsize=(7, 3.4), layout="constrained")
left.scatter(*X.T, c=colours, s=12)
left.set(title="The input", xlabel="$x_1$", ylabel="$x_2$")
right.scatter(phi[:, 3], phi[:, 4], c=colours, s=12)
right.plot([0, 0.5], [0.5, 0], color="black")
right.set(title="Two of its six features", xlabel="$x_1^2$", ylabel="$x_2^2$")
figure.savefig("feature_map.png", dpi=90)
