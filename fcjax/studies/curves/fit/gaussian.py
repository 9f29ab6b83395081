"""Integrates out the coefficients of a linear Gaussian model, a few columns at a time."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


class LinearModel(NamedTuple):
    """Each row says that its last entry is the others times the coefficients, give or take 1.

    The coefficients are standard normal beforehand. A query is a sum of them that is wanted, and
    ends in 0. Once all are integrated out, the queries' last column is minus their posterior mean.
    """

    rows: Float[Array, "rows columns"]
    queries: Float[Array, "queries columns"]
    covariance: Float[Array, "queries queries"]
    log_spread: Float[Array, ""]

    @classmethod
    def of(cls, rows: Array, queries: Array) -> "LinearModel":
        return cls(rows, queries, jnp.zeros((len(queries), len(queries))), jnp.zeros(()))

    def columns(self, chosen: Array) -> "LinearModel":
        return self._replace(rows=self.rows[:, chosen], queries=self.queries[:, chosen])

    @property
    def log_evidence(self) -> Float[Array, ""]:
        return -0.5 * (self.rows[:, -1] ** 2).sum() - self.log_spread

    def integrated(self, count: int) -> "LinearModel":
        """Without its first `count` coefficients.

        By modified Gram-Schmidt: the normal equations lose too many digits in float32, and two
        batched LAPACK calls at once can deadlock XLA's threads on a machine with few cores.
        """

        def remove(state: tuple[Array, Array], column: Array) -> tuple[tuple, tuple]:
            rows, queries = state
            length = jnp.sqrt((rows[:, column] ** 2).sum())
            unit, query = rows[:, column] / length, queries[:, column] / length
            along = (unit[:, None] * rows).sum(axis=0)
            rest = rows - jnp.outer(unit, along), queries - jnp.outer(query, along)
            return rest, (jnp.log(length), query)

        rows = jnp.concatenate([self.rows, jnp.eye(count, self.rows.shape[1])])
        (rows, queries), (logs, roots) = jax.lax.scan(
            remove, (rows, self.queries), jnp.arange(count)
        )
        covariance = self.covariance + (roots[:, :, None] * roots[:, None, :]).sum(axis=0)
        return LinearModel(
            rows[:, count:], queries[:, count:], covariance, self.log_spread + logs.sum()
        )
