"""Makes a loop of small steps fast on a CPU."""

from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata


def as_one_kernel(loop: Callable[..., Any], wanted: bool = True) -> Callable[..., Any]:
    """Asks XLA's CPU backend to compile a whole loop as one function. It takes no derivative.

    XLA otherwise dispatches each operation of each step, which for a single sequence takes
    longer than the arithmetic. A batch is better left to the matrix library, and such a
    function cannot call that, so under vmap the loop stays as it is.

    The loop must use each of its arguments, or XLA aborts the process.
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
