"""Fits the curves of all ages together, and says how sure the split of their loss is.

Once the limiting current and the form of the transport loss are chosen, the voltage is linear in
everything else, so each such candidate has an exact Gaussian posterior and evidence. The result is
their mixture: terms that trade against each other then show as wide and opposed intervals.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from fcjax.studies.curves.fit import design
from fcjax.studies.curves.fit.equation import CurveParameters
from fcjax.studies.curves.fit.gaussian import LinearModel

_NOISES_MV = np.geomspace(0.05, 10, 20)  # of one point
_OFFSETS_MV = (0.2, 0.7, 2.2)  # how far the day's conditions shift a whole curve
_TILTS_MV = (0.25, 1.0, 3.5)  # and how far they tilt it
_TAFELS = (0.07, 0.4)  # how far b moves, as a share of the loss at low current
_MISFITS = (0.02, 0.08)  # what follows none of the three terms, as a share of the loss


class Ohmic(NamedTuple):
    """Measured high-frequency resistances, in volts for each unit of current.

    Args:
        age_h: When each was taken.
        resistance: For one cell. NaN is left out.
        error: The standard deviation of one measurement.
    """

    age_h: ArrayLike
    resistance: ArrayLike
    error: ArrayLike


class CurveFit(NamedTuple):
    """A mixture of Gaussians over each term's loss at the rated current, from first to last age.

    Terms are in the order activation, ohmic, transport, and in volts.
    """

    weights: Float[Array, " candidates"]
    means: Float[Array, "candidates 3"]
    covariances: Float[Array, "candidates 3 3"]
    paths: Float[Array, "candidates ages 3"]  # the mean loss by each age
    fresh: CurveParameters  # of the first curve, by the likeliest candidate
    noise: Float[Array, ""]  # of one point

    @property
    def losses(self) -> Float[Array, " 3"]:
        return (self.weights[:, None] * self.means).sum(axis=0)


@jax.jit
def fit_curves(
    age_h: Float[ArrayLike, " ages"],
    current: Float[ArrayLike, " points"],
    voltage: Float[ArrayLike, "ages points"],
    rated_current: ArrayLike,
    ohmic: Ohmic | None = None,
) -> CurveFit:
    """Splits a cell's loss into activation, ohmic and transport. Takes `jit`, `vmap` and `grad`.

    Each parameter of the curve's equation moves smoothly with age, and each curve may also stray
    as a whole.

    Args:
        age_h: The age of each curve. Two at least must differ.
        current: Above zero, in any unit.
        voltage: One cell's, in volts. NaN where a curve has no point.
        rated_current: Where the loss is split; at most the highest current.
        ohmic: Measured resistances, which then decide the ohmic term.

    Returns:
        The posterior of each term's loss. Its `losses` are their means.

    Example:
        >>> age_h, current = jnp.arange(6.0) * 200, jnp.linspace(0.05, 1.5, 12)
        >>> cell = CurveParameters(0.75 - 2e-5 * age_h[:, None], 0.03, 0.1, 0.05, 2.0)
        >>> from fcjax import curve_voltage
        >>> fit = fit_curves(age_h, current, curve_voltage(cell, current), 1.0)
        >>> round(1000 * float(fit.losses[0]))
        20
    """
    age_h, current, voltage = map(jnp.asarray, (age_h, current, voltage))
    first_h, span_h, top = age_h.min(), jnp.ptp(age_h), current.max()
    age, load, rated = (age_h - first_h) / span_h, current / top, jnp.asarray(rated_current) / top
    seen = jnp.isfinite(voltage)
    level = jnp.where(seen, voltage, 0).sum() / seen.sum()
    millivolts = 1e3 * (jnp.where(seen, voltage, level) - level)
    low_load = load <= load.min() + 0.2
    loss = design.Loss(*(_size_of_loss(age, millivolts, at) for at in (seen, seen & low_load)))
    ohmic = ohmic or Ohmic(np.zeros(1), np.full(1, np.nan), 1.0)
    measured = jnp.isfinite(jnp.asarray(ohmic.resistance)).any()
    ohmic_paths = design.paths((jnp.asarray(ohmic.age_h) - first_h) / span_h)

    def solve(noise: Array, offset: Array, tilt: Array, tafel: Array, misfit: Array) -> tuple:
        adds = design.design(age, load, rated, loss, tafel, misfit, measured)
        scatter = design.scatter_terms(load, offset, tilt)

        def without_scatter(voltages: Array, millivolts: Array, seen: Array) -> LinearModel:
            rows = jnp.column_stack([scatter, voltages, millivolts]) * seen[:, None] / noise
            return LinearModel.of(rows, rows[:0]).integrated(scatter.shape[1])

        curves = jax.vmap(without_scatter)(adds.voltages, millivolts, seen)
        resistances = _ohmic_rows(ohmic, ohmic_paths, adds.losses[:, 1] / rated, top)
        rows = jnp.concatenate([jnp.concatenate(curves.rows), resistances])
        queries = jnp.pad(jnp.concatenate([*adds.losses, adds.fresh]), ((0, 0), (0, 1)))
        model = LinearModel.of(rows, queries).integrated(rows.shape[1] - design.ALTERNATIVES - 1)
        fits = jax.vmap(lambda kept: model.columns(kept).integrated(len(kept) - 1))(design.KEPT)
        evidence = jax.vmap(lambda fit: fit.log_evidence)(fits)
        evidence -= curves.log_spread.sum() + seen.sum() * jnp.log(noise)
        return evidence, -fits.queries[..., -1], fits.covariance[:, :3, :3]

    def step(by_noise: Array, given: tuple) -> tuple[Array, tuple]:
        index, candidate = given
        settled = jnp.sqrt((jax.nn.softmax(by_noise) * _NOISES_MV**2).sum())
        noise = jnp.asarray(_NOISES_MV).at[index].get(mode="fill", fill_value=0.0)
        solved = solve(noise + settled * (noise == 0), *candidate)
        return by_noise.at[index].set(jax.nn.logsumexp(solved[0]), mode="drop"), (*solved, settled)

    # The noise is well determined, so it is settled first, by the most lenient of the rest. One
    # loop does both, which halves the time to compile.
    grid = list(itertools.product(_OFFSETS_MV, _TILTS_MV, _TAFELS, _MISFITS))
    trials = len(_NOISES_MV)
    steps = np.arange(trials + len(grid)), np.array([*grid[-1:] * trials, *grid])
    *solved, noise = jax.lax.scan(step, jnp.zeros(trials), steps)[1]
    evidence, means, covariances = (part[trials:].reshape(-1, *part.shape[2:]) for part in solved)
    best, moves = evidence.argmax(), 1e-3 * means[:, :9].reshape(-1, 3, 3)
    potential, tafel_slope, resistance, transport = 1e-3 * means[best, 9:]
    potential += level + tafel_slope * jnp.log(top)
    limit = top * jnp.asarray(design.LIMITS[design.KEPT[:, 0]])[best % len(design.KEPT)]
    return CurveFit(
        jax.nn.softmax(evidence),
        moves[:, 0],
        1e-6 * covariances,
        (design.paths(age)[:, :, None] * moves[:, None]).sum(axis=2),
        CurveParameters(potential, tafel_slope, resistance / top, transport, limit),
        1e-3 * noise[-1],
    )


def _ohmic_rows(ohmic: Ohmic, paths: Array, rises: Array, top: Array) -> Array:
    """What the measurements say of the resistance's change. Its level is taken out."""
    known = jnp.isfinite(jnp.asarray(ohmic.resistance))[:, None]
    drops = 1e3 * top * jnp.where(known[:, 0], jnp.asarray(ohmic.resistance), 0)
    rows = jnp.column_stack([(paths[:, :, None] * rises).sum(axis=1), drops]) * known
    centred = rows - rows.sum(axis=0) / jnp.maximum(known.sum(), 1)
    return centred * known / (1e3 * top * ohmic.error)


def _size_of_loss(age: Array, millivolts: Array, seen: Array) -> Array:
    """The largest loss at any current, by a straight line."""
    centred = seen * (age[:, None] - (seen * age[:, None]).sum(0) / jnp.maximum(seen.sum(0), 1))
    slopes = (centred * millivolts).sum(0) / ((centred**2).sum(0) + 0.01)
    return jnp.sqrt((slopes**2).max() + 3.0**2)
