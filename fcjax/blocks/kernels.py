"""A cache of jitted functions, and faster CPU code for quantiles and for small loops."""

import functools
import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata

from fcjax.errors import UserError


@functools.lru_cache(maxsize=64)
def compiled(function: Callable, wanted: bool) -> Callable:
    return jax.jit(function) if wanted else function


def for_a_cpu(platform: str | None = None) -> bool:
    """Whether work is laid out for a CPU. FCJAX_LAYOUT=accelerator gives one the other layout."""
    if (layout := os.environ.get("FCJAX_LAYOUT", "")) not in ("", "accelerator"):
        raise UserError(f"FCJAX_LAYOUT is {layout!r}. Set it to accelerator, or unset it.")
    return not layout and (platform or jax.default_backend()) == "cpu"


def at_once(count: int) -> int:
    """How many of `count` small jobs to batch. A CPU's cache favours one, an accelerator all."""
    return 1 if for_a_cpu() else count


def map_small(function: Callable, items: jax.Array) -> Any:
    return jax.vmap(function)(items) if at_once(len(items)) > 1 else jax.lax.map(function, items)


@jax.custom_jvp
def _sorted(rows: jax.Array) -> jax.Array:
    """Each row in order. XLA sorts integers four times as fast, so these are sorted as such."""
    bits = rows.view(f"int{8 * rows.dtype.itemsize}")

    def in_order(bits: jax.Array) -> jax.Array:  # its own inverse
        return jnp.where(bits < 0, bits ^ jnp.iinfo(bits.dtype).max, bits)

    return in_order(jax.lax.sort(in_order(bits), is_stable=False)).view(rows.dtype)


_sorted.defjvps(lambda change, _, rows: jnp.take_along_axis(change, rows.argsort(), axis=-1))


def path_quantiles(paths: Any, levels: np.ndarray) -> Any:
    """`quantile(paths, levels, axis=0)` in NumPy or JAX, for levels below 1."""
    xp = paths.__array_namespace__()
    ordered = (np.sort if xp is np else _sorted)(1.0 * paths.T)
    part, below = np.modf(levels * (len(paths) - 1))
    low, high = ordered[:, below.astype(int)], ordered[:, below.astype(int) + 1]
    return xp.where(xp.isnan(paths).any(axis=0), xp.nan, (low + part * (high - low)).T)


def as_one_kernel(loop: Callable[..., Any], wanted: bool = True) -> Callable[..., Any]:
    """Asks XLA's CPU backend to compile a whole loop as one function.

    XLA otherwise dispatches each operation of each step, which for a single sequence takes
    longer than the arithmetic. A batch is better left to the matrix library, and such a
    function cannot call that. So under vmap, or for a derivative, the loop stays as it is.

    The loop must use each of its arguments, or XLA aborts the process.
    """
    if not (wanted and for_a_cpu()):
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

    differentiable = jax.custom_jvp(kernel)
    differentiable.defjvp(functools.partial(jax.jvp, loop))
    return differentiable
