"""Checks the axes that annotations name, on NumPy and JAX arrays alike. Nothing else is checked."""

import functools
import inspect
from typing import Any

from jaxtyping import AbstractArray, Shaped


def _check(name, value, annotation):
    if inspect.isclass(annotation) and issubclass(annotation, AbstractArray):
        axes = annotation.dim_str
        if hasattr(value, "shape") and not isinstance(value, Shaped[Any, axes]):
            raise TypeError(f"{name} has shape {value.shape}, but its axes are {axes!r}")
    elif getattr(annotation, "__origin__", None) is tuple and isinstance(value, tuple):
        for part, inner in zip(value, annotation.__args__, strict=False):
            _check(name, part, inner)
    elif hasattr(annotation, "_fields") and isinstance(value, annotation):
        for field, inner in annotation.__annotations__.items():
            if "*" not in getattr(inner, "dim_str", ""):
                _check(f"{name}.{field}", getattr(value, field), inner)


def checked(function):
    signature = inspect.signature(function)

    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        for name, value in signature.bind(*arguments, **keywords).arguments.items():
            _check(name, value, signature.parameters[name].annotation)
        result = function(*arguments, **keywords)
        _check("the result", result, signature.return_annotation)
        return result

    return wrapper
