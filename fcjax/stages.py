"""Functions that a run calls so few times that tracing and compiling are most of their cost.

The compile cache saves compiling, but not tracing. A stage keeps its traced program beside it.
"""

import contextlib
import functools
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.extend

from fcjax.workdir import replacing

# For a CPU, BRIEF halves the time to compile, and ONCE cuts it to a fifth. ONCE suits what has
# no long loop, since it runs each step of one several times more slowly.
BRIEF = (("xla_cpu_use_fusion_emitters", False), ("xla_backend_optimization_level", 1))
ONCE = (BRIEF[0], ("xla_backend_optimization_level", 0))


@functools.cache
def package_digest() -> str:
    files = sorted(f for f in Path(__file__).parent.rglob("*") if f.suffix in (".py", ".npz"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


@functools.cache
def compiler_options(effort: tuple) -> dict[str, Any]:
    """Empty on an accelerator, and for a release of XLA that has dropped one of them."""
    if effort and jax.default_backend() == "cpu":
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            jax.jit(lambda: 0).lower().compile(dict(effort))
            return dict(effort)
    return {}


@functools.cache
def _load_lapack() -> None:
    """JAX loads its routines as it lowers one of them, which a stored program skips."""
    jax.jit(jax.lax.linalg.cholesky).lower(jax.ShapeDtypeStruct((1, 1), "float32"))


def _traced(function: Callable, static: tuple[int, ...], *arguments: Any) -> Any:
    """Calls the stored program for these shapes, and stores it first if there is none."""
    if not (folder := jax.config.values["jax_compilation_cache_dir"]):
        return function(*arguments)
    fixed = {place: arguments[place] for place in static}
    leaves, given = jax.tree.flatten([None if at in fixed else x for at, x in enumerate(arguments)])
    types = [jax.typeof(leaf) for leaf in leaves]
    context = package_digest(), jax.__version__, jax.default_backend(), jax.config.values
    key = repr((context, function.__module__, function.__qualname__, fixed, given, types))
    path = Path(folder, f"{function.__name__}-{hashlib.sha256(key.encode()).hexdigest()}-cache")
    try:
        # The folder holds machine code, so it is trusted already.
        program, results = pickle.loads(path.read_bytes())
    except (OSError, EOFError, pickle.UnpicklingError):
        found = []

        def flat(*leaves: Any) -> list:
            result = function(
                *(fixed.get(at, x) for at, x in enumerate(jax.tree.unflatten(given, leaves)))
            )
            found.append(jax.tree.structure(result))
            return jax.tree.leaves(result)

        program, results = jax.export.export(jax.jit(flat))(*types).serialize(), found[0]
        with contextlib.suppress(OSError), replacing(path) as draft:
            draft.write_bytes(pickle.dumps((program, results)))
    _load_lapack()
    return results.unflatten(jax.export.deserialize(program).call(*leaves))


def jit_once(function: Callable) -> Callable:
    """For any function that runs outside every trace. Its program is not stored."""
    return jax.jit(function, compiler_options=compiler_options(ONCE))


def stage(function: Callable, effort: tuple = ONCE, static: tuple[int, ...] = ()) -> Callable:
    """Like `jit`, for a function that depends on nothing but its arguments and our code."""
    inner = jax.jit(function, static_argnums=static)

    @functools.cache
    def alone() -> Callable:
        traced = functools.wraps(function)(lambda *given: _traced(function, static, *given))
        return jax.jit(traced, static_argnums=static, compiler_options=compiler_options(effort))

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(arguments)):
            return inner(*arguments)
        with jax.extend.core.take_current_trace():  # a caller's own trace would refuse the options
            return alone()(*arguments)

    return call
