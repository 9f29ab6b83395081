"""Forecasts of PEM fuel cell ageing, in JAX. docs/api.md describes these names.

They load on first use, so importing fcjax starts no JAX and changes no global state.
"""

import ast
import importlib.resources
from typing import Any

__version__ = "0.3.0"

_STUB = ast.parse(importlib.resources.files(__name__).joinpath("__init__.pyi").read_bytes())
_MODULE_OF = {
    name.name: line.module
    for line in _STUB.body
    if isinstance(line, ast.ImportFrom)
    for name in line.names
}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'fcjax' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return __all__
