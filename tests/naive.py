"""Local regression straight from its definition: the reference that every engine is held to."""

import math
from itertools import combinations_with_replacement

import numpy as np

KERNELS = {
    "tricube": lambda u: np.where(u < 1 - 1e-12, (1 - np.minimum(u, 1) ** 3) ** 3, 0.0),
    "epanechnikov": lambda u: np.where(u < 1 - 1e-12, 1 - u**2, 0.0),
    "bisquare": lambda u: np.where(u < 1 - 1e-12, (1 - np.minimum(u, 1) ** 2) ** 2, 0.0),
    "uniform": lambda u: 1.0 * (u <= 1 + 1e-12),
    "gaussian": lambda u: np.exp(-(u**2 - u.min() ** 2) / 2),
}


def standard_scales(X):
    trim = math.ceil(0.1 * len(X))
    kept = np.sort(X - X[0], axis=0)[trim:-trim]
    trimmed = np.where(
        np.ptp(kept, axis=0) > 0, kept.std(axis=0, ddof=1), (X - X[0]).std(0, ddof=1)
    )
    return np.where(trimmed > 0, trimmed, np.inf)


def operator(offsets, weights, degree, alpha):
    """The matrix that maps y to the polynomial's coefficients, and the rank."""
    roots = np.sqrt(weights / weights.sum())
    blocks = [
        np.column_stack(
            [
                offsets[:, list(term)].prod(axis=1)
                for term in combinations_with_replacement(range(offsets.shape[1]), order)
            ]
        )
        for order in range(degree + 1)
    ]
    design = np.hstack(blocks) * roots[:, None]
    terms = design.shape[1]
    design = np.vstack([design, math.sqrt(alpha) * np.eye(terms)[1:]])
    parts = np.split(design, np.cumsum([block.shape[1] for block in blocks])[:-1], axis=1)

    # Each degree gets what the lower degrees cannot explain, with the smallest coefficients.
    basis, inverses = np.zeros((len(design), 0)), []
    for part in parts:
        rest = part - basis @ (basis.T @ part)
        rest -= basis @ (basis.T @ rest)
        u, s, vt = np.linalg.svd(rest, full_matrices=False)
        keep = s > 1e-9 * np.linalg.norm(part)
        inverses.append(vt[keep].T / s[keep] @ u[:, keep].T)
        basis = np.hstack([basis, u[:, keep]])
    solved, taken = [], design[:, :0]
    for part, inverse in zip(parts[::-1], inverses[::-1], strict=True):
        higher = inverse @ taken @ np.vstack(solved) if solved else 0.0
        solved.insert(0, inverse[:, : len(roots)] * roots - higher)
        taken = np.hstack([part, taken])
    return np.vstack(solved), basis.shape[1]


class Naive:
    def __init__(
        self,
        *,
        span=None,
        bandwidth=None,
        degree=1,
        kernel="tricube",
        metric="standard",
        alpha=0.0,
        robust_iterations=0,
    ):
        self.span, self.bandwidth, self.degree, self.kernel = span, bandwidth, degree, kernel
        self.metric, self.alpha, self.robust_iterations = metric, alpha, robust_iterations

    def fit(self, X, y, sample_weight=None):
        w = np.ones(len(y)) if sample_weight is None else sample_weight
        self.X, self.y, self.w = X[w > 0], y[w > 0], w[w > 0] / w[w > 0].mean()
        if self.bandwidth is not None:
            self.scales = np.broadcast_to(self.bandwidth, X.shape[1])
        else:
            self.scales = standard_scales(self.X) if self.metric == "standard" else 1.0
        self.robustness = np.ones(len(self.y))
        for _ in range(self.robust_iterations):
            residuals = np.abs(self.y - self.predict(self.X))
            cutoff = 6 * np.median(residuals)
            if cutoff <= 1e-10 * np.median(np.abs(self.y - np.median(self.y))) + 1e-13:
                break
            self.robustness = np.maximum(1 - (residuals / cutoff) ** 2, 0) ** 2
        return self

    def operator(self, query, without=None):
        offsets = (self.X - query) / self.scales
        distances, h = np.linalg.norm(offsets, axis=1), 1.0
        if self.bandwidth is None:
            q = min(len(self.y), max(2, math.floor(len(self.y) * self.span + 1e-5)))
            h = np.sort(distances)[q - 1] * math.sqrt(max(self.span, 1))
        if without is not None:
            distances[without] = 1e100
        near = KERNELS[self.kernel](distances / h) if h else np.zeros(len(self.y))
        if not near.any():
            near = 1.0 * (distances <= distances.min() * (1 + 1e-12))
        plain, rank = operator(offsets, near * self.w, self.degree, self.alpha)
        weights = near * self.w * self.robustness
        if weights.any():
            robust, robust_rank = operator(offsets, weights, self.degree, self.alpha)
            if robust_rank >= rank:
                return robust
        return plain

    def hat(self, queries):
        return np.array([self.operator(query)[0] for query in queries])

    def predict(self, queries):
        return self.hat(queries) @ (self.y - self.y.mean()) + self.y.mean()

    def slopes(self, queries):
        rows = slice(1, 1 + self.X.shape[1])
        return np.array([self.operator(query)[rows] @ self.y for query in queries]) / self.scales

    def leave_one_out(self):
        fits = [self.operator(x, without=i)[0] @ self.y for i, x in enumerate(self.X)]
        return self.y - np.array(fits)
