"""Ridge regression in closed form, stable in float32."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float


def ridge(
    features: Float[Array, "rows features"],
    targets: Float[Array, "rows *targets"],
    penalty: ArrayLike,
) -> Float[Array, "features *targets"]:
    """Minimises |Xw − y|² + penalty |w|².

    By QR of [X y; √penalty I 0]: the normal equations square the condition number, and give
    NaN in float32 for a reservoir's states. With y as a column, Q is never needed.

    Args:
        features: X, [rows, features].
        targets: y, [rows] or [rows, targets].
        penalty: Above zero. It may be traced.

    Returns:
        The weights w, [features] or [features, targets].

    >>> round(float(ridge(jnp.ones((3, 1)), jnp.full(3, 2.0), 1.0)[0]), 3)
    1.5
    """
    features, targets = jnp.asarray(features), jnp.asarray(targets)
    width, joined = features.shape[1], jnp.column_stack([features, targets])
    stacked = jnp.concatenate([joined, jnp.sqrt(penalty) * jnp.eye(joined.shape[1])])
    triangle = jnp.linalg.qr(stacked, mode="r")[:width]
    weights = jax.scipy.linalg.solve_triangular(triangle[:, :width], triangle[:, width:])
    return weights.reshape(width, *targets.shape[1:])
