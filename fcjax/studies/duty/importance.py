"""Adaptive importance sampling, for a few numbers whose prior is standard normal."""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp, softmax

from fcjax.blocks.arrays import Floats

BATCH = 128
WIDEST = 1.4  # a proposal's variance, where the prior's is 1


def importance_sample(
    cost: Callable[[Floats], tuple[float, Floats]],
    mode: Floats,
    count: int,
    batches: int,
    rng: np.random.Generator,
) -> tuple[Floats, int, float]:
    """`count` draws, the number of proposals, and how many independent draws those are worth.

    `cost` gives minus the log of the density, and its gradient. The first proposal is Laplace's
    approximation at `mode`. Each later one moves towards the weighted draws so far, and all of them
    together weigh every draw.
    """
    slope, size = cost(mode)[1], len(mode)
    bends = np.array([cost(mode + 0.01 * way)[1] - slope for way in np.eye(size)]) / 0.01
    sharpness, ways = np.linalg.eigh((bends + bends.T) / 2)
    covariance = ways / sharpness.clip(1 / WIDEST) @ ways.T
    mean, proposals = mode - covariance @ slope, []
    draws, costs = np.empty((0, size)), np.empty(0)
    for _ in range(batches):
        proposals.append((mean, root := np.linalg.cholesky(covariance)))
        shocks = rng.standard_normal((BATCH // 2, size)) @ root.T
        draws = np.vstack([draws, mean + shocks, mean - shocks])
        costs = np.append(costs, [cost(each)[0] for each in draws[-BATCH:]])
        densities = [
            -(np.linalg.solve(root, (draws - mean).T) ** 2).sum(0) / 2 - np.log(np.diag(root)).sum()
            for mean, root in proposals
        ]
        weights = softmax(-costs - logsumexp(densities, axis=0))
        if (effective := 1 / (weights @ weights)) >= 2 * count:
            break
        trust = effective / (effective + 2 * size)
        mean = mean + trust * (weights @ draws - mean)
        covariance += trust * ((draws - mean).T * weights @ (draws - mean) - covariance)
    kept = np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count)
    return draws[kept], len(draws), float(effective)
