"""Trains the `pretrained` model on simulated ageing. It never reads a real record.

    python experiments/pretrain.py [--out FOLDER] [--steps N] [--devices N]

Run it again to resume. The records depend on the seed and the step, not on the devices. When it
ends, FOLDER/weights.npz can replace fcjax/models/pretrained/weights.npz.
"""

import argparse
from pathlib import Path

import jax
import numpy as np
from flax import serialization

from fcjax import runtime
from fcjax.models.pretrained import training, weights as stored

STEPS, BATCH, SAVE_EVERY = 24_000, 128, 250


def pretrain(folder: Path, steps: int, batch: int = BATCH, seed: int = 0) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    checkpoint, key = folder / "checkpoint.msgpack", jax.random.key(seed)
    done, (weights, state) = 0, jax.jit(training.start)(key)
    if checkpoint.exists():
        done, weights, state = serialization.from_bytes(
            (done, weights, state), checkpoint.read_bytes()
        )
    devices, scores = jax.devices(), []
    chunks = len(devices) * -(-batch // training.CHUNK // len(devices))
    if batch % chunks:
        raise SystemExit(f"--batch must be a multiple of {chunks}.")
    advance = training.stepper(devices)
    # Placed as a step leaves them, or the second step would compile again.
    weights, state = training.replicated((weights, state), devices)
    for step in range(done, steps):
        keys = jax.random.split(jax.random.fold_in(key, step), batch).reshape(chunks, -1)
        weights, state, score = advance(weights, state, keys, training.learning_rate(step, steps))
        scores.append(float(score))
        if (step + 1) % SAVE_EVERY == 0 or step + 1 == steps:
            if not np.isfinite(scores).all():
                raise SystemExit(f"The loss is not finite before step {step + 1}.")
            draft = checkpoint.with_suffix(".part")
            draft.write_bytes(serialization.to_bytes((step + 1, weights, state)))
            draft.replace(checkpoint)
            stored.save(weights, folder / "weights.npz")
            print(f"step {step + 1} of {steps}: log loss {np.mean(scores):.4f}", flush=True)
            scores.clear()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/experiments/pretrain"))
    parser.add_argument("--quick", action="store_true", help="only checks that it runs")
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--batch", type=int, default=BATCH)
    parser.add_argument("--devices", type=int, help="CPU devices; unset: one for each core")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    runtime.use_all_cores(given.devices)
    runtime.use_compile_cache()
    if given.quick:
        pretrain(given.out / "quick", 2, jax.device_count())
    else:
        pretrain(given.out, given.steps, given.batch, given.seed)
