import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fcjax import LSTM

FEATURES, HIDDEN = 3, 5


def flax_lstm(parameters, inputs, carry):
    """Flax's own cell with the same weights, differentiated by JAX."""
    weights, cell = parameters["params"]["weights"], {}
    for gate, block in zip("ifgo", jnp.split(weights, 4, axis=1), strict=True):
        cell[f"i{gate}"] = {"kernel": block[:FEATURES]}
        cell[f"h{gate}"] = {"kernel": block[FEATURES + 1 :], "bias": block[FEATURES]}
    state, outputs = carry[::-1], []
    for row in inputs:
        state, output = nn.LSTMCell(HIDDEN).apply({"params": cell}, state, row)
        outputs.append(output)
    return jnp.stack(outputs), state[::-1]


@pytest.mark.parametrize(("steps", "batch"), [(7, 1), (7, 4), (1, 2)])
@pytest.mark.parametrize("reverse_only", [False, True])
def test_values_and_gradients_match_flax(steps, batch, reverse_only):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(steps, batch, FEATURES)).astype("float32")
    carry = tuple(rng.normal(size=(2, batch, HIDDEN)).astype("float32"))
    parameters = LSTM(HIDDEN).init(jax.random.key(0), inputs)

    def everything(apply):
        def loss(*arguments):
            outputs, (hidden, cell) = apply(*arguments)
            return jnp.sin(3 * outputs).sum() + (hidden * cell).sum() + cell.sum()

        gradients = jax.jit(jax.grad(loss, (0, 1, 2)))(parameters, inputs, carry)
        return jax.tree.leaves((apply(parameters, inputs, carry), gradients))

    for ours, theirs in zip(
        everything(LSTM(HIDDEN, reverse_only).apply), everything(flax_lstm), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def test_composes_with_vmap_and_grad():
    inputs = jax.random.normal(jax.random.key(0), (3, 6, 1, FEATURES))
    parameters = LSTM(HIDDEN).init(jax.random.key(1), inputs[0])
    gradient = jax.grad(
        lambda rows: LSTM(HIDDEN, reverse_only=True).apply(parameters, rows)[0].sum()
    )
    one_by_one = [gradient(rows) for rows in inputs]
    np.testing.assert_allclose(jax.jit(jax.vmap(gradient))(inputs), one_by_one, atol=1e-6)


def test_it_takes_forward_and_second_derivatives():
    inputs = jax.random.normal(jax.random.key(0), (4, 1, FEATURES))
    parameters = LSTM(HIDDEN).init(jax.random.key(1), inputs)
    carry = (jnp.zeros((1, HIDDEN)),) * 2

    def derivatives(apply):
        def total(rows):
            return apply(parameters, rows, carry)[0].sum()

        return jax.jit(lambda x: (jax.jvp(total, (x,), (x,))[1], jax.hessian(total)(x)))(inputs)

    for ours, theirs in zip(derivatives(LSTM(HIDDEN).apply), derivatives(flax_lstm), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
