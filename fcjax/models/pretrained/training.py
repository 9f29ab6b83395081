"""One step of pretraining on freshly simulated records, sharded over the devices."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from fcjax.models.pretrained.features import Features, features
from fcjax.models.pretrained.network import Network
from fcjax.models.protocol import MEDIAN, QUANTILES
from fcjax.simulate.ageing import simulate

PEAK_RATE, WARM_UP_STEPS, DECAY_SHARE = 3.5e-3, 100, 0.75
# The mask's s is drawn for each record, so that one network can be tried with and without it.
MASKS = np.array([0.0, 0.2, 1.0, 1.0, 1.0], np.float32)
CHUNK = 32  # records whose activations fit a core's cache


def learning_rate(step: int, steps: int) -> float:
    """Flat until its decay to zero, so that a run can be lengthened up to then."""
    return PEAK_RATE * min((step + 1) / WARM_UP_STEPS, 1, (1 - step / steps) / DECAY_SHARE)


def draw(key: Array) -> tuple[Features, Array, Array]:
    """A simulated record's features, its mask and its future."""
    record_key, mask_key = jax.random.split(key)
    example, future = simulate(record_key)
    return features(example), jax.random.choice(mask_key, MASKS), future


def loss(weights: Any, x: Features, s: Array, future: Array) -> tuple[Array, Array]:
    """The pinball loss, and for the log the mean logarithm of each record's.

    Each term is divided by the forecast's own width. That depends on the past alone, so the true
    quantiles remain the optimum, while quiet and wild records teach as much as each other.
    """
    bands = jnp.asarray(Network().apply(weights, x, s))
    error = future[..., None] - bands
    pinball = jnp.maximum(QUANTILES * error, (QUANTILES - 1) * error)
    width = bands[..., -3:-2] - bands[..., 2:3] + 0.05 * x.unit[..., None]
    width += 0.5 * jnp.abs(bands - bands[..., MEDIAN, None])
    score = jnp.log((pinball.mean(axis=-1) / x.unit).mean(axis=-1) + 1e-3).mean()
    return (pinball / jax.lax.stop_gradient(width)).mean(), score


def optimiser() -> optax.GradientTransformation:
    """Muon for the hidden matrices and Adam for the rest, at a learning rate of 1."""

    def axes(path: tuple, leaf: Array) -> Any:
        name = jax.tree_util.keystr(path)
        if leaf.ndim < 2 or any(word in name for word in ("'out'", "position", "bias")):
            return None
        return optax.contrib.MuonDimensionNumbers(0, tuple(range(1, leaf.ndim)))

    muon = optax.contrib.muon(
        1.0,
        weight_decay=0.03,
        adam_b2=0.99,
        consistent_rms=0.2,
        muon_weight_dimension_numbers=lambda tree: jax.tree.map_with_path(axes, tree),
    )
    return optax.chain(optax.clip_by_global_norm(1.0), muon)


def start(key: Array) -> tuple[Any, Any]:
    """Fresh weights, and the optimiser's state."""
    shapes = jax.eval_shape(jax.vmap(draw), key[None])
    x, s, _ = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)
    weights = Network().init(key, x, s)
    return weights, optimiser().init(weights)


def replicated(tree: Any, devices: list) -> Any:
    mesh = Mesh(np.array(devices), ("records",))
    return jax.device_put(tree, jax.NamedSharding(mesh, PartitionSpec()))


def stepper(devices: list) -> Callable:
    """`(weights, state, keys, rate)` gives the next weights and state, and the score.

    `keys` is [chunks, CHUNK], a key for each record. The chunks are shared among the devices.
    """

    def gradient(weights: Any, keys: Array) -> Any:
        def of_chunk(keys: Array) -> Any:
            return jax.grad(loss, has_aux=True)(weights, *jax.vmap(draw)(keys))

        means = jax.tree.map(lambda leaf: leaf.mean(axis=0), jax.lax.map(of_chunk, keys))
        return jax.lax.pmean(means, "records")

    sharded = jax.shard_map(
        gradient,
        mesh=Mesh(np.array(devices), ("records",)),
        in_specs=(PartitionSpec(), PartitionSpec("records")),
        out_specs=PartitionSpec(),
        check_vma=False,
    )

    @jax.jit
    def step(weights: Any, state: Any, keys: Array, rate: Array) -> tuple[Any, Any, Array]:
        slope, score = sharded(weights, keys)
        change, state = optimiser().update(slope, state, weights)
        return jax.tree.map(lambda w, c: w + rate * c, weights, change), state, score

    return step
