"""How long stacks lasted that once looked as this one does now: a Gaussian process, in JAX.

It predicts the log of the life left, less that of a straight line. Each peer is looked at twice:
at this stack's age, and when it had lost as much. Ages are in units of this stack's age, and losses
in units of what ends each one's life, so nothing here has a unit.
"""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array

from fcjax.blocks.kernels import map_small
from fcjax.studies.stacks.member import curve_ages

BLOCKS = 32
# Sets of (linear size, length, local size, noise), which are weighed by their likelihood.
KERNELS = np.array(list(itertools.product([0.3, 1.5], [1.5, 5, 15], [0.1, 0.3, 0.9], [0.04, 0.12])))
SHARED = 0.5  # the variance of what all of a fleet's stacks do beyond a straight line
# The share of the doubt in unfinished peers' lives that is one and the same error.
SHARED_DOUBT = 0.7
LEAST_SLOPE, SOFTNESS = 1e-3, 0.02
OLDER, LEAST_LOSS = 1.05, 0.05
# A stack whose straight-line life is this many times any peer's, or this share, is unlike them.
UNLIKE = 3.0


class LossCurve(NamedTuple):
    """One stack, or peers on a first axis."""

    age: Any
    integral: Any  # [CURVE_POINTS], of the loss as a share of its allowance
    known_until: Any  # the age up to which it is known to have lived
    left: Any  # its own estimate of the life after that; 0 if it has ended
    spread: Any  # of the log of that estimate
    index: Any


class LifeFromPeers(NamedTuple):
    mean: Array  # the log of the life left, over the age
    variance: Array
    weight: Array  # the share of the doubt that the peers removed
    peers: Array
    unlike: Array  # those peers
    odd: Array  # unlike the stacks that are too young to be its peers, too


def _line(first: int, last: int) -> np.ndarray:
    """What gives the slope through some blocks' means, and the line's value at the end."""
    centres, weights = (np.arange(first, last) + 0.5) / BLOCKS, np.zeros((2, BLOCKS))
    slope, intercept = np.linalg.pinv(np.vander(centres, 2))
    weights[:, first:last] = slope, slope + intercept
    return weights


def _features(stack: LossCurve, at: Array) -> tuple[Array, Array, Array]:
    """The straight line's log life, the loss, and what describes the curve up to that age."""
    edges = jnp.interp(jnp.linspace(0, at / stack.age, BLOCKS + 1), curve_ages(1.0), stack.integral)
    means = jnp.diff(edges) * BLOCKS / at
    (newest, loss), (third, _), (second, _), (half, _), (eighth, _) = (
        _line(*span) @ means for span in ((24, 32), (16, 24), (8, 16), (16, 32), (28, 32))
    )

    def log(slope: Array) -> Array:
        return jnp.log(SOFTNESS * jax.nn.softplus(slope / SOFTNESS) + LEAST_SLOPE)

    margin = jnp.log(jnp.maximum(1 - loss, 0.01))
    described = jnp.stack([margin, *map(log, (eighth, newest, third, second, loss)), jnp.log(at)])
    return margin - log(half), loss, described


def _age_at_loss(stack: LossCurve, loss: Array) -> Array:
    ages = curve_ages(1.0)[::4] * stack.age
    worst = jax.lax.cummax(jnp.diff(stack.integral[::4]) / jnp.diff(ages))
    return jnp.interp(loss, worst, (ages[1:] + ages[:-1]) / 2, right=stack.age)


def _posterior(apart: Array, outcomes: Array, doubts: Array, counted: Array) -> tuple[Array, ...]:
    """At the origin of `apart` [peers, features]: mean, variance, and variance without peers."""
    count = jnp.maximum(counted.sum(), 1)
    apart, outcomes = jnp.where(counted[:, None], apart, 0), jnp.where(counted, outcomes, 0)
    spread = jnp.sqrt(jnp.maximum((apart**2).sum(0) / count - (apart.sum(0) / count) ** 2, 0))
    scaled = apart / (spread + 0.05)
    between, ours = (jnp.linalg.norm(gap, axis=-1) for gap in (scaled[:, None] - scaled, scaled))
    unknown = doubts[:, None] * doubts * (SHARED_DOUBT + (1 - SHARED_DOUBT) * jnp.eye(len(doubts)))

    def one(kernel: Array) -> Array:
        linear, length, local, noise = kernel
        matrix = SHARED + linear**2 * apart @ apart.T + local**2 * jnp.exp(-between / length)
        matrix = jnp.where(counted[:, None] & counted, matrix + unknown, 0)
        root = jnp.linalg.cholesky(matrix + jnp.diag(jnp.where(counted, noise**2, 1)))
        cross = counted * (SHARED + local**2 * jnp.exp(-ours / length))
        seen, near = solve_triangular(root, jnp.column_stack([outcomes, cross]), lower=True).T
        likelihood = -seen @ seen / 2 - jnp.log(jnp.diag(root)).sum()
        prior = SHARED + local**2 + noise**2
        return jnp.stack([likelihood, seen @ near, prior - near @ near, prior])

    found = map_small(one, jnp.asarray(KERNELS))
    weights = jax.nn.softmax(jnp.nan_to_num(found[:, 0], nan=-jnp.inf))
    _, means, variances, priors = jnp.nan_to_num(found).T
    mean = weights @ means
    return mean, weights @ (variances + (means - mean) ** 2), weights @ priors


def learn(stack: LossCurve, peers: LossCurve) -> LifeFromPeers:
    with jax.default_matmul_precision("highest"):
        line, loss, described = _features(stack, stack.age)

        def view(at: Array) -> tuple[Array, ...]:
            lines, _, theirs = jax.vmap(_features)(peers, jnp.minimum(at, peers.age))
            counted = (peers.known_until > OLDER * at) & (peers.index != stack.index)
            left = jnp.maximum(peers.known_until - at, 0) + peers.left + 1e-6 * at
            doubts = peers.spread * peers.left / left
            found = _posterior(theirs - described, jnp.log(left / at) - lines, doubts, counted)
            gap = jnp.abs(lines + jnp.log(at / stack.age) - line)
            return *found, counted.sum(), jnp.where(counted, gap, jnp.inf).min()

        same_age = jnp.full_like(peers.age, stack.age)
        same_loss = jax.vmap(_age_at_loss, (0, None))(peers, loss)
        ages = jnp.stack([same_age, jnp.where(loss > LEAST_LOSS, same_loss, same_age)])
        means, variances, priors, counts, gaps = map_small(view, ages)
        newest = jnp.minimum(same_age, peers.age)
        lines = jax.vmap(_features)(peers, newest)[0] + jnp.log(newest / stack.age)
        nearest = jnp.where(peers.index != stack.index, jnp.abs(lines - line), jnp.inf).min()
    # The two views share their peers, so their doubts do not shrink each other.
    shares = (1 / variances) / (1 / variances).sum()
    variance = shares @ variances
    weight = jnp.clip(1 - variance / (shares @ priors), 0, 1)
    unlike = (counts.max() > 0) & (gaps.min() > np.log(UNLIKE))
    odd = unlike & (nearest > np.log(UNLIKE))
    return LifeFromPeers(line + shares @ means, variance, weight, counts.max(), unlike, odd)
