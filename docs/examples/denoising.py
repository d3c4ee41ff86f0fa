"""Draw handwritten digits with noise, and what linear PCA and kernel PCA make of them."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from gramian import KernelPCA

images = load_digits().data / 16
clean, train = images[:12], images[-800:]
noisy = clean + np.random.default_rng(0).normal(scale=0.25, size=clean.shape)
linear = KernelPCA(16, fit_inverse_transform=True).fit(train)
rbf = KernelPCA(200, kernel="rbf", gamma=0.05, pre_image="fixed_point").fit(train)
rows = {
    "Clean": clean,
    "Noisy": noisy,
    "Linear PCA": linear.inverse_transform(linear.transform(noisy)),
    "Kernel PCA": rbf.inverse_transform(rbf.transform(noisy)),
}
figure, axes = plt.subplots(4, figsize=(8, 2.8), layout="constrained")
for ax, (name, row) in zip(axes, rows.items(), strict=True):
    ax.imshow(np.hstack(row.reshape(-1, 8, 8)), cmap="gray_r", vmin=0, vmax=1)
    ax.set(xticks=[], yticks=[])
    ax.set_ylabel(name, rotation=0, ha="right", va="center")
figure.savefig("denoising.png", dpi=90)
