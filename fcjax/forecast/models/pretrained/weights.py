"""The network's weights: the shipped ones, a user's own, or those of a stored model."""

import functools
import hashlib
import json
import os
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from fcjax.data.record import Record
from fcjax.errors import UserError
from fcjax.forecast.signatures import seen_until_h
from fcjax.runtime import checkpoint
from fcjax.runtime.workdir import plain

SHIPPED, SHIPPED_FILE = "shipped", Path(__file__).with_name("weights.npz")


@dataclass(frozen=True)
class Weights:
    """The pretrained network's weights. Two are equal if their contents are.

    Attributes:
        tree: The Flax parameters.
        seen: A note of each record that they were fine-tuned on.
    """

    tree: Any = field(compare=False, repr=False)
    seen: Sequence[dict[str, Any]] = field(default=(), compare=False, repr=False)
    sha256: str = field(init=False)

    def __post_init__(self) -> None:
        numbers = b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(self.tree))
        notes = json.dumps(plain(self.seen), sort_keys=True).encode()
        object.__setattr__(self, "sha256", hashlib.sha256(numbers + notes).hexdigest())

    def trained_until_h(self, record: Record) -> float:
        return seen_until_h(self.seen, record)

    def save(self, path: str | Path) -> None:
        """Writes the arrays by name, as an .npz file that loads without pickle.

        Args:
            path: The file.
        """
        notes = {"seen": json.dumps(plain(self.seen))} if self.seen else {}
        np.savez_compressed(path, **traverse_util.flatten_dict(self.tree, sep="/") | notes)


def _read(path: Path) -> tuple[Any, list]:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            tree = traverse_util.unflatten_dict(dict(arrays), sep="/")
        return tree, json.loads(str(tree.pop("seen", [])))
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise UserError(
            f"There are no weights at {path}. Give the workdir of a finetune run, an .npz file "
            f"of the network's arrays, or {SHIPPED!r}."
        ) from None


@functools.cache
def _shipped() -> Weights:
    return Weights(jax.device_put(_read(SHIPPED_FILE)[0]))


def load_weights(source: Any = SHIPPED) -> Weights:
    """Weights for `pretrained` and `hybrid`, checked against the network.

    Args:
        source: "shipped"; a stored model, or the workdir that holds one; an .npz file; or a tree
            of arrays like the shipped one.

    Returns:
        The Weights.
    """
    if isinstance(source, Weights):
        return source
    if isinstance(source, str) and source == SHIPPED:
        return _shipped()
    tree, seen = source, list[Any]()
    if isinstance(source, str | os.PathLike) and not Path(source).expanduser().is_dir():
        tree, seen = _read(Path(source).expanduser())
    elif isinstance(source, str | os.PathLike):
        state, manifest = checkpoint.load_model_tree(source)
        if "weights" not in (about := manifest["about"])["shape"]:
            raise UserError(f"The {about['model']} model at {source} has no weights to give.")
        if about["shape"]["weights"] == SHIPPED:
            return _shipped()
        tree, seen = state["weights"], about["seen"]
    if jax.tree.map(np.shape, tree) != jax.tree.map(np.shape, _shipped().tree):
        raise UserError(
            "These weights are another network's. They need the names and shapes of "
            "fcjax.load_weights().tree."
        )
    tree = jax.tree.map(lambda leaf: np.array(leaf, np.float32), tree)
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)):
        raise UserError("Some of these weights are not finite. Train them again.")
    return Weights(jax.device_put(tree), seen)
