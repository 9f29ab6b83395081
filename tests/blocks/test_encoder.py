import flax.linen as nn
import jax
import numpy as np
import pytest
from hypothesis import given, strategies as st

from fcjax import RecoveryEncoder, recovery_bias, sinusoidal_positions

TWO_RECOVERIES = np.array([0, 0, 1, 0, 0, 1, 0, 0], "float32")
INPUTS = np.random.default_rng(0).normal(size=(8, 2)).astype("float32")


def encoder(layers):
    network = RecoveryEncoder(8, 2, layers)
    return network, {"params": network.init(jax.random.key(0), INPUTS, TWO_RECOVERIES)["params"]}


@given(st.lists(st.booleans(), min_size=8, max_size=8), st.floats(1e-6, 1))
def test_bias_is_ln_s_before_the_latest_recovery(signal, s):
    latest = max((at for at, recovered in enumerate(signal) if recovered), default=0)
    expected = [np.log(s) if at < latest else 0 for at in range(8)]
    np.testing.assert_allclose(recovery_bias(np.array(signal), s), expected, atol=1e-5)


def test_bias_is_zero_at_s_one():
    assert not recovery_bias(TWO_RECOVERIES, 1.0).any()


@pytest.mark.parametrize("layers", [1, 2])
def test_at_s_zero_earlier_readings_get_no_attention(layers):
    network, parameters = encoder(layers)
    _, seen = network.apply(parameters, 50 * INPUTS, TWO_RECOVERIES, 0.0, mutable="intermediates")
    for weights in jax.tree.leaves(seen):
        assert not weights[..., :5].any()
        np.testing.assert_allclose(weights.sum(-1), 1, rtol=1e-5)

    @jax.jit
    def gradient(s):
        return jax.grad(lambda x: network.apply(parameters, x, TWO_RECOVERIES, s)[0])(INPUTS)

    assert not gradient(0.0)[:5].any() and gradient(0.0)[5:].all() and gradient(0.5).all()


@pytest.mark.parametrize("s", [0.0, 1.0])
def test_values_and_gradients_are_finite_at_both_ends(s):
    network, parameters = encoder(2)
    both = jax.value_and_grad(lambda p, s: network.apply(p, INPUTS, TWO_RECOVERIES, s)[0], (0, 1))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(both(parameters, s)))


def test_attention_matches_flax():
    network, parameters = encoder(2)
    _, seen = network.apply(parameters, INPUTS, TWO_RECOVERIES, 0.3, mutable="intermediates")
    embed, layer = parameters["params"]["embed"], parameters["params"]["layer_0"]
    tokens = INPUTS @ embed["kernel"] + embed["bias"] + sinusoidal_positions(8, 8)
    query = np.einsum("tw,whd->thd", tokens, layer["query"]["kernel"]) + layer["query"]["bias"]
    key = np.einsum("tw,whd->thd", tokens, layer["key"])
    expected = nn.dot_product_attention_weights(query, key, recovery_bias(TWO_RECOVERIES, 0.3))
    [weights] = seen["intermediates"]["layer_0"]["attention"]
    np.testing.assert_allclose(weights.swapaxes(0, 1), expected, atol=1e-6)


def test_positions_follow_the_papers_equations():
    table = sinusoidal_positions(10, 8)
    assert table[7, 4] == pytest.approx(np.sin(7 / 10000 ** (4 / 8)))
    assert table[7, 5] == pytest.approx(np.cos(7 / 10000 ** (4 / 8)))
