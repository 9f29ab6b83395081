"""Weights on disk: plain arrays by name, which load without pickle."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
from flax import traverse_util

SHIPPED = Path(__file__).with_name("weights.npz")


def save(weights: Any, path: Path) -> None:
    np.savez_compressed(path, **traverse_util.flatten_dict(weights, sep="/"))


@functools.cache
def load(path: Path = SHIPPED) -> Any:
    with np.load(path, allow_pickle=False) as arrays:
        return traverse_util.unflatten_dict(dict(arrays), sep="/")
