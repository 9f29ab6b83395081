"""Fits the curves of all ages together, and says how sure the split of their loss is.

Once the limiting current and the form of the transport loss are chosen, the voltage is linear in
everything else, so each such candidate has an exact Gaussian posterior and evidence. The result is
their mixture: terms that trade against each other then show as wide and opposed intervals.
Inside, voltages are in mV, and currents and ages run up to 1.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from fcjax.models.polarisation.equation import CurveParameters, curve_losses
from fcjax.models.polarisation.gaussian import LinearModel

_LIMITS = np.array([1.06, 1.17, 1.35, 1.7, 2.6])  # of the highest current
# Transport loss may also grow as flooding does, which follows no limiting current: as a power of
# the current, or from an onset.
_POWERS, _ONSETS = np.array([2.0, 3.0, 5.0]), np.array([0.35, 0.55])
_NOISES_MV = np.geomspace(0.05, 10, 20)  # of one point
_OFFSETS_MV = (0.2, 0.7, 2.2)  # how far the day's conditions shift a whole curve
_TILTS_MV = (0.25, 1.0, 3.5)  # and how far they tilt it
_TAFELS = (0.07, 0.4)  # how far b moves, as a share of the loss at low current
_MISFITS = (0.015, 0.06)  # what follows none of the three terms, as a share of the loss
_WAVES = 5  # the shapes that a misfit is made of
# Prior spreads: the first curve's E, b, r and m in mV, and its misfit; each term's change as a
# share of the loss; and a change's path in time, which is a line and two bends.
_FRESH_MV, _FRESH_MISFIT_MV = np.array([300.0, 30.0, 150.0, 100.0]), 1.5
_ACTIVATION, _OHMIC, _TRANSPORT = 0.7, 0.5, 0.7
_BENDS = np.array([1.0, 0.25, 0.1])


def _alternatives() -> np.ndarray:
    """Each limiting current with each form of change, as the columns that it keeps."""
    limits, floods = len(_LIMITS), len(_POWERS) + len(_ONSETS)
    forms = 2 * limits + floods
    columns = [
        [limit, *(limits + form + forms * np.arange(len(_BENDS))), -1]
        for limit in range(limits)
        for form in (limit, limits + limit, *range(2 * limits, forms))
    ]
    return np.array(columns)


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


def _waves(load: Array) -> Array:
    order = np.arange(1, _WAVES + 1)
    return jnp.cos(jnp.pi * order * jnp.sqrt(load)[:, None]) / order


def _transport_forms(load: Array) -> Array:
    """[points, forms], each 1 at the highest current: m grows, j_L falls, or the cell floods."""
    at = jnp.append(load, 1.0)[:, None]
    floods = at**_POWERS, jax.nn.softplus(20 * (at - _ONSETS)) ** 1.5
    forms = jnp.hstack([-jnp.log1p(-at / _LIMITS), at / (_LIMITS - at), *floods])
    return forms[:-1] / forms[-1]


def _paths(age: Array) -> Array:
    return jnp.stack([age, jnp.sin(jnp.pi * age), jnp.sin(2 * jnp.pi * age)], -1) * _BENDS


def _design(
    paths: Array, load: Array, rated: Array, spreads: Array, size: Array, misfit: Array
) -> tuple[Array, Array]:
    """What each coefficient adds to [ages, points] voltages, and to the [bends, terms] losses.

    The columns that every candidate shares come first. `spreads` are those of a change in E, in b,
    in r, and in transport loss that is linear in the current.
    """
    at = jnp.append(load, rated)
    terms = curve_losses(CurveParameters(0.0, 1.0, 1.0, 1.0, _LIMITS), at[:, None])
    fresh = jnp.stack([at**0, -terms[0, :, 0], -terms[1, :, 0]], -1) * _FRESH_MV[:3]
    fresh = jnp.hstack([fresh, _FRESH_MISFIT_MV * _waves(at)])
    changes = jnp.stack([at**0, jnp.log(at / rated), at, at], -1) * spreads
    changes = jnp.hstack([changes, size * misfit * _waves(at)])
    forms = size * _TRANSPORT * _transport_forms(at)
    blocks = fresh, changes, -_FRESH_MV[3] * terms[2], forms
    always = jnp.ones((len(paths), 1))
    by_age = [
        jnp.kron(way, block[:-1]) for way, block in zip((always, -paths) * 2, blocks, strict=True)
    ]
    owners = np.eye(4)[:3, [0, 0, 1, 2, *[3] * _WAVES]], np.eye(3)[:, 2:]
    shared, own = (
        jnp.kron(np.eye(3), owner * block[-1])
        for owner, block in zip(owners, blocks[1::2], strict=True)
    )
    losses = [jnp.zeros((9, fresh.shape[1])), shared, jnp.zeros((9, len(_LIMITS))), own]
    return jnp.hstack(by_age).reshape(len(paths), len(load), -1), jnp.hstack(losses)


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
    age, load, rated = (age_h - first_h) / span_h, current / top, rated_current / top
    seen = jnp.isfinite(voltage)
    level = jnp.where(seen, voltage, 0).sum() / seen.sum()
    millivolts = 1e3 * (jnp.where(seen, voltage, level) - level)
    size = _size_of_loss(age, millivolts, seen)
    low = _size_of_loss(age, millivolts, seen & (load <= load.min() + 0.2))
    alternatives = _alternatives()
    ohmic = ohmic or Ohmic(np.zeros(1), np.full(1, np.nan), 1.0)

    def solve(noise: Array, offset: Array, tilt: Array, tafel: Array, misfit: Array) -> tuple:
        # Beside a measured resistance, what else is linear in the current is not called ohmic.
        linear = size * _OHMIC * jnp.isfinite(jnp.asarray(ohmic.resistance)).any()
        spreads = jnp.array([size * _ACTIVATION, tafel * low, size * _OHMIC, linear])
        design, losses = _design(_paths(age), load, rated, spreads, size, misfit)
        shared = design.shape[-1] - alternatives.max() - 1
        shifts = offset * jnp.stack([load**0, 0.1 * jnp.log(load)], -1)
        strays = jnp.hstack(
            [shifts, tilt * jnp.stack([0.3 * load, load**2], -1), 0.1 * tilt * _waves(load)]
        )

        def without_strays(design: Array, millivolts: Array, seen: Array) -> LinearModel:
            rows = jnp.column_stack([strays, design, millivolts]) * seen[:, None] / noise
            return LinearModel.of(rows, rows[:0]).integrated(strays.shape[1])

        curves = jax.vmap(without_strays)(design, millivolts, seen)
        moved = _paths((jnp.asarray(ohmic.age_h) - first_h) / span_h)
        measured = _ohmic_rows(ohmic, moved, losses[1::3] / rated, top)
        rows = jnp.concatenate([jnp.concatenate(curves.rows), measured])
        fresh = np.eye(4, design.shape[-1]) * _FRESH_MV[:, None]
        fresh[3] = _FRESH_MV[3] * np.isin(np.arange(len(fresh.T)) - shared, range(len(_LIMITS)))
        queries = jnp.pad(jnp.concatenate([losses, fresh]), ((0, 0), (0, 1)))
        model = LinearModel.of(rows, queries).integrated(shared)
        fits = jax.vmap(lambda kept: model.columns(kept).integrated(len(kept) - 1))(alternatives)
        evidence = jax.vmap(lambda fit: fit.log_evidence)(fits)
        evidence -= curves.log_spread.sum() + seen.sum() * jnp.log(noise)
        return evidence, -fits.queries[..., -1], fits.covariance[:, :3, :3]

    def step(by_noise: Array, given: tuple[Array, Array]) -> tuple[Array, tuple]:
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
    _, (*solved, noise) = jax.lax.scan(step, jnp.zeros(trials), steps)
    evidence, means, covariances = (part[trials:].reshape(-1, *part.shape[2:]) for part in solved)
    best, moves = evidence.argmax(), 1e-3 * means[:, :9].reshape(-1, 3, 3)
    potential, tafel_slope, resistance, transport = 1e-3 * means[best, 9:]
    potential += level + tafel_slope * jnp.log(top)
    limit = top * jnp.asarray(_LIMITS[alternatives[:, 0]])[best % len(alternatives)]
    return CurveFit(
        jax.nn.softmax(evidence),
        moves[:, 0],
        1e-6 * covariances,
        (_paths(age)[:, :, None] * moves[:, None]).sum(axis=2),
        CurveParameters(potential, tafel_slope, resistance / top, transport, limit),
        1e-3 * noise[-1],
    )


def _ohmic_rows(ohmic: Ohmic, paths: Array, rises: Array, top: Array) -> Array:
    """What the measurements say of the resistance's change. Its level is taken out."""
    known = jnp.isfinite(jnp.asarray(ohmic.resistance))[:, None]
    drops = 1e3 * top * jnp.where(known[:, 0], jnp.asarray(ohmic.resistance), 0)
    rows = jnp.column_stack([(paths[:, :, None] * rises).sum(axis=1), drops]) * known
    return (
        (rows - rows.sum(axis=0) / jnp.maximum(known.sum(), 1)) * known / (1e3 * top * ohmic.error)
    )


def _size_of_loss(age: Array, millivolts: Array, seen: Array) -> Array:
    """The largest loss at any current, by a straight line. It scales the priors."""
    centred = seen * (age[:, None] - (seen * age[:, None]).sum(0) / jnp.maximum(seen.sum(0), 1))
    slopes = (centred * millivolts).sum(0) / ((centred**2).sum(0) + 0.01)
    return jnp.sqrt((slopes**2).max() + 3.0**2)
