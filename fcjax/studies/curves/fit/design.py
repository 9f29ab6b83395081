"""The curves of all ages as a linear model: what each coefficient adds to them, and its prior.

Voltages are in mV. A load is a share of the highest current, and an age a share of their span.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from fcjax.studies.curves.fit.equation import TERMS, CurveParameters, curve_losses

LIMITS = np.array([1.06, 1.17, 1.35, 1.7, 2.6])  # the limiting currents that are tried
# Transport loss may also grow as flooding does, which follows no limiting current: as a power of
# the current, or from an onset.
_POWERS, _ONSETS = np.array([2.0, 3.0, 5.0]), np.array([0.35, 0.55])
_FORMS = 2 * len(LIMITS) + len(_POWERS) + len(_ONSETS)
_WAVES = 5  # the shapes that a misfit is made of

# Prior spreads. The first curve's E, b, r and m; its smooth misfit, and each point's.
_FRESH_MV, _FRESH_WAVE_MV, _FRESH_KINK_MV = np.array([300.0, 30.0, 150.0, 100.0]), 1.5, 0.7
# Each term's change, as a share of the loss; and its path in time, a line and two bends.
_ACTIVATION, _OHMIC, _TRANSPORT = 0.7, 0.5, 0.7
_BENDS = np.array([1.0, 0.25, 0.1])

# The last columns are alternatives. A candidate keeps those of one limiting current and of one
# form of change, and the measured voltage, which follows them.
ALTERNATIVES = len(LIMITS) + len(_BENDS) * _FORMS
KEPT = np.array(
    [
        [limit, *(len(LIMITS) + form + _FORMS * np.arange(len(_BENDS))), -1]
        for limit in range(len(LIMITS))
        for form in (limit, len(LIMITS) + limit, *range(2 * len(LIMITS), _FORMS))
    ]
)


class Loss(NamedTuple):
    """About how much the stack lost, which scales the priors."""

    most: Array  # at any current
    at_low_load: Array


class CurveDesign(NamedTuple):
    """What a coefficient of 1 adds to each of these. The last axis is the coefficients."""

    voltages: Array  # [ages, points]
    losses: Array  # [bends, terms], at the rated current
    fresh: Array  # the first curve's E, b, r and m


def paths(age: Array) -> Array:
    """[ages, bends]. The bends are zero at both ends, so the line alone gives the whole change."""
    return jnp.stack([age, jnp.sin(jnp.pi * age), jnp.sin(2 * jnp.pi * age)], -1) * _BENDS


def _waves(load: Array) -> Array:
    order = np.arange(1, _WAVES + 1)
    return jnp.cos(jnp.pi * order * jnp.sqrt(load)[:, None]) / order


def _transport_forms(load: Array) -> Array:
    """[points, forms], each 1 at the highest current: m grows, j_L falls, or the cell floods."""
    at = jnp.append(load, 1.0)[:, None]
    floods = at**_POWERS, jax.nn.softplus(20 * (at - _ONSETS)) ** 1.5
    forms = jnp.hstack([-jnp.log1p(-at / LIMITS), at / (LIMITS - at), *floods])
    return forms[:-1] / forms[-1]


def scatter_terms(load: Array, offset: Array, tilt: Array) -> Array:
    """[points, coefficients]: the ways in which the day's conditions move one whole curve."""
    shifts = offset * jnp.stack([load**0, 0.1 * jnp.log(load)], -1)
    return jnp.hstack(
        [shifts, tilt * jnp.stack([0.3 * load, load**2], -1), 0.1 * tilt * _waves(load)]
    )


def design(
    age: Array, load: Array, rated: Array, loss: Loss, tafel: Array, misfit: Array, measured: Array
) -> CurveDesign:
    """`tafel` and `misfit` are prior spreads, as shares of the loss.

    Where the resistance is `measured`, what else is linear in the current counts as transport.
    """
    at = jnp.append(load, rated)
    activation, ohmic, transport = curve_losses(CurveParameters(0, 1, 1, 1, LIMITS), at[:, None])
    fresh = jnp.hstack(
        [
            jnp.stack([at**0, -activation[:, 0], -ohmic[:, 0]], -1) * _FRESH_MV[:3],
            _FRESH_WAVE_MV * _waves(at),
            _FRESH_KINK_MV * jnp.eye(len(at), len(load)),
        ]
    )
    linear, local = _OHMIC * loss.most * at, loss.at_low_load * (1 - at**2) + loss.most * at**2
    level, slope = _ACTIVATION * loss.most * at**0, tafel * loss.at_low_load * jnp.log(at / rated)
    changes = jnp.column_stack(
        [level, slope, linear, measured * linear, misfit * local[:, None] * _waves(at)]
    )
    owners = np.eye(len(TERMS), len(TERMS) + 1)[:, [0, 0, 1, 2, *[3] * _WAVES]]  # a misfit has none
    forms = _TRANSPORT * loss.most * _transport_forms(at)

    always, ageing, each_bend = jnp.ones((len(age), 1)), -paths(age), np.eye(len(_BENDS))
    blocks = (
        (always, fresh),
        (ageing, changes),
        (always, -_FRESH_MV[3] * transport),
        (ageing, forms),
    )
    voltages = jnp.hstack([jnp.kron(by_age, by_load[:-1]) for by_age, by_load in blocks])
    nothing = jnp.zeros((len(_BENDS) * len(TERMS), 1))
    losses = jnp.hstack(
        [
            nothing * fresh[-1],
            jnp.kron(each_bend, owners * changes[-1]),
            nothing * LIMITS,
            jnp.kron(each_bend, np.eye(len(TERMS))[:, 2:] * forms[-1]),
        ]
    )
    first = np.eye(4, losses.shape[1]) * np.append(_FRESH_MV[:3], 0)[:, None]
    first[3, -ALTERNATIVES : len(LIMITS) - ALTERNATIVES] = _FRESH_MV[3]
    return CurveDesign(
        voltages.reshape(len(age), len(load), -1),
        losses.reshape(len(_BENDS), len(TERMS), -1),
        jnp.asarray(first),
    )
