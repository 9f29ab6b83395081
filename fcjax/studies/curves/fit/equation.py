"""A cell's voltage against its current, as three losses."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

TERMS = ("activation", "ohmic", "transport")


class CurveParameters(NamedTuple):
    """The parameters of V = E - b ln j - r j + m ln(1 - j / j_L), in any one unit of current.

    Args:
        potential: E, the voltage at a current of 1 were activation the only loss.
        tafel_slope: b, in volts for each factor of e in current.
        resistance: r, in volts for each unit of current.
        transport: m, in volts.
        limiting_current: j_L.
    """

    potential: ArrayLike
    tafel_slope: ArrayLike
    resistance: ArrayLike
    transport: ArrayLike
    limiting_current: ArrayLike


def curve_losses(parameters: CurveParameters, current: ArrayLike) -> Float[Array, "3 ..."]:
    """The activation, ohmic and transport terms of the equation, each a loss.

    Args:
        parameters: Scalars, or arrays that broadcast against `current`.
        current: Above zero, and below the limiting current.

    Returns:
        b ln j, r j and -m ln(1 - j / j_L), along a new first axis.
    """
    _, tafel_slope, resistance, transport, limit = map(jnp.asarray, parameters)
    current = jnp.asarray(current)
    terms = (
        tafel_slope * jnp.log(current),
        resistance * current,
        -transport * jnp.log1p(-current / limit),
    )
    return jnp.stack(jnp.broadcast_arrays(*terms))


def curve_voltage(parameters: CurveParameters, current: ArrayLike) -> Float[Array, "..."]:
    """V = E - b ln j - r j + m ln(1 - j / j_L). It takes `jit`, `vmap` and `grad`.

    Args:
        parameters: Scalars, or arrays that broadcast against `current`.
        current: Above zero, and below the limiting current.

    Returns:
        The voltage at each current.

    Example:
        >>> cell = CurveParameters(0.75, 0.03, 0.1, 0.05, 2.0)
        >>> round(float(curve_voltage(cell, 1.0)), 4)
        0.6153
    """
    return jnp.asarray(parameters.potential) - curve_losses(parameters, current).sum(axis=0)
