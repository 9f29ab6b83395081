"""The LSTM recurrence: a Flax layer on `lax.scan`, with its backward pass written out."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Float

Carry = tuple[Array, Array]  # hidden and cell state, each [batch, hidden]


def _halved(weights: Array) -> Array:
    """σ(z) = (1 + tanh(z/2))/2, so one tanh serves all four gates: input, forget, cell, output."""
    return weights * jnp.repeat(jnp.array([0.5, 0.5, 1, 0.5], weights.dtype), weights.shape[1] // 4)


def _step(halved: Array, carry: Carry, inputs: Array) -> tuple[Carry, tuple[Array, Array, Array]]:
    hidden, cell = carry
    gates = jnp.tanh(jnp.concatenate([inputs, hidden], axis=-1) @ halved)
    i, f, g, o = jnp.split(gates, 4, axis=-1)
    cell = (0.5 * f + 0.5) * cell + (0.5 * i + 0.5) * g
    hidden = (0.5 * o + 0.5) * jnp.tanh(cell)
    return (hidden, cell), (gates, cell, hidden)


def _as_one_kernel(loop: Callable[..., Any], wanted: bool) -> Callable[..., Any]:
    """Asks XLA's CPU backend to compile a whole loop as one function.

    It otherwise dispatches each operation of each step, which for a single sequence takes
    longer than the arithmetic. A batch is better left to the matrix library, and such a
    function cannot call that, so under vmap the loop stays as it is.
    """
    if not wanted or jax.default_backend() != "cpu":
        return loop

    @jax.custom_batching.custom_vmap
    def kernel(*arguments: Any) -> Any:
        # XLA aborts the process if it folds a large constant into such a function.
        results = jax.jit(loop)(*jax.lax.optimization_barrier(arguments))
        return set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false")

    @kernel.def_vmap
    def mapped(size: int, batched: Any, *arguments: Any) -> Any:
        axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, tuple(batched))
        results = jax.vmap(loop, axes)(*arguments)
        return results, jax.tree.map(lambda _: True, results)

    return kernel


def _forward(weights: Array, carry: Carry, inputs: Array) -> tuple[tuple[Array, Carry], Any]:
    def loop(halved: Array, carry: Carry, inputs: Array) -> Any:
        return jax.lax.scan(lambda carry, row: _step(halved, carry, row), carry, inputs)

    run = _as_one_kernel(loop, inputs.shape[1] == 1)
    last, (gates, cells, hiddens) = run(_halved(weights), carry, inputs)
    return (hiddens, last), (weights, carry, inputs, gates, cells, hiddens)


def _backward(saved: Any, cotangents: tuple[Array, Carry]) -> tuple[Array, Carry, Array]:
    weights, (first_hidden, first_cell), inputs, gates, cells, hiddens = saved
    features = inputs.shape[-1]

    def loop(recurrent: Array, d_last: Carry, rows: Any) -> Any:
        def step(d_carry: Carry, row: Any) -> tuple[Carry, Array]:
            d_output, gate, cell, previous_cell = row
            i, f, g, o = jnp.split(gate, 4, axis=-1)
            d_hidden, squashed = d_carry[0] + d_output, jnp.tanh(cell)
            d_cell = d_carry[1] + d_hidden * (0.5 * o + 0.5) * (1 - squashed**2)
            d_tanh = [
                0.25 * d_cell * g,
                0.25 * d_cell * previous_cell,
                d_cell * (0.5 * i + 0.5),
                0.25 * d_hidden * squashed,
            ]
            d_gates = jnp.concatenate(d_tanh, axis=-1) * (1 - gate**2)
            return (d_gates @ recurrent, d_cell * (0.5 * f + 0.5)), d_gates

        return jax.lax.scan(step, d_last, rows, reverse=True)

    def previous(first: Array, rest: Array) -> Array:
        return jnp.concatenate([first[None], rest[:-1]])

    rows = (cotangents[0], gates, cells, previous(first_cell, cells))
    run = _as_one_kernel(loop, inputs.shape[1] == 1)
    d_carry, d_gates = run(weights[features:].T, cotangents[1], rows)
    # One large product after the loop, where autodiff would make a small one on every step.
    joined = jnp.concatenate([inputs, previous(first_hidden, hiddens)], axis=-1)
    d_weights = joined.reshape(-1, len(weights)).T @ d_gates.reshape(-1, weights.shape[1])
    return d_weights, d_carry, d_gates @ weights[:features].T


def _recur(weights: Array, carry: Carry, inputs: Array) -> tuple[Array, Carry]:
    halved = _halved(weights)
    last, rows = jax.lax.scan(lambda carry, row: _step(halved, carry, row), carry, inputs)
    return rows[2], last


_recur_in_reverse = jax.custom_vjp(_recur)
_recur_in_reverse.defvjp(_forward, _backward)


class LSTM(nn.Module):
    """One LSTM layer over time-major inputs. Gates are ordered as in PyTorch: i, f, g, o.

    Called on inputs [time, batch, features] and an optional carry, it gives the outputs
    [time, batch, hidden] and the last carry.

    Attributes:
        hidden: The number of units.
        reverse_only: Uses our own backward pass, which trains faster but takes no `jvp`.

    >>> (outputs, _), _ = LSTM(4).init_with_output(jax.random.key(0), jnp.ones((9, 2, 3)))
    >>> outputs.shape
    (9, 2, 4)
    """

    hidden: int
    reverse_only: bool = False

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "time batch features"], carry: Carry | None = None
    ) -> tuple[Float[Array, "time batch hidden"], Carry]:
        steps, batch, features = inputs.shape

        def initial(key: Array) -> Array:
            shape, limit = (features + 1 + self.hidden, 4 * self.hidden), self.hidden**-0.5
            return jax.random.uniform(key, shape, jnp.float32, -limit, limit)

        # Rows: the inputs, then the bias, then the hidden state.
        weights = self.param("weights", initial)
        inputs = jnp.concatenate([inputs, jnp.ones((steps, batch, 1), weights.dtype)], axis=-1)
        rest = (jnp.zeros((batch, self.hidden), inputs.dtype),) * 2
        hidden, cell = rest if carry is None else carry
        dtype = jnp.result_type(inputs, hidden)
        weights, inputs = weights.astype(dtype), inputs.astype(dtype)
        carry = (hidden.astype(dtype), cell.astype(dtype))
        if steps == 1:  # inside a caller's own scan
            carry, _ = _step(_halved(weights), carry, inputs[0])
            return carry[0][None], carry
        return (_recur_in_reverse if self.reverse_only else _recur)(weights, carry, inputs)
