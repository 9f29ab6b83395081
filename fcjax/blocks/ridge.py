"""Ridge regression in closed form, stable in float32."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float


def ridge(
    features: Float[Array, "rows features"], targets: Float[Array, " rows"], penalty: ArrayLike
) -> Float[Array, " features"]:
    """Minimises |Xw − y|² + penalty |w|².

    By QR of [X y; √penalty I 0]: the normal equations square the condition number, and give
    NaN in float32 for a reservoir's states. With y as a column, Q is never needed.

    Args:
        features: X, [rows, features].
        targets: y, [rows].
        penalty: Above zero. It may be traced.

    Returns:
        The weights w, [features].

    >>> round(float(ridge(jnp.ones((3, 1)), jnp.full(3, 2.0), 1.0)[0]), 3)
    1.5
    """
    features, targets = jnp.asarray(features), jnp.asarray(targets)
    width = features.shape[1]
    stacked = jnp.concatenate(
        [jnp.column_stack([features, targets]), jnp.sqrt(penalty) * jnp.eye(width + 1)]
    )
    triangle = jnp.linalg.qr(stacked, mode="r")
    return jax.scipy.linalg.solve_triangular(triangle[:width, :width], triangle[:width, width])
