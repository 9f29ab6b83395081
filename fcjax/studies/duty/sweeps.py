"""Life against each stress in turn, about the first duty."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fcjax.blocks.arrays import Floats
from fcjax.studies.duty.answers import Answers
from fcjax.studies.duty.lives import lives_under, paces_under
from fcjax.studies.stacks.exposure import AMOUNTS, condensed

POINTS, MOST_STRESSES = 13, 12
# For each cause but time: its axis, the amount that it is, and the load at which that counts.
COUNTED = (
    ("Share of the time idling", "hours", 0.05),
    ("Share of the time at high load", "hours", 1.0),
    ("Starts in an hour", "starts", 0.5),
    ("Rated loads swung in an hour", "swung", 1.0),
)


class Sweep(NamedTuple):
    name: str
    values: Floats
    lives_h: Floats  # [LEVELS, values]
    tested: Floats  # [tests]
    own: float  # the duty's value


def _with_amount(duty: pd.DataFrame, amounts: Floats, cause: int, value: float) -> pd.DataFrame:
    """An hour of the duty, with so much of one cause."""
    _, counted, load = COUNTED[cause - 1]
    rest = duty.assign(**(duty[AMOUNTS] / duty["hours"].sum()))
    row = dict.fromkeys(AMOUNTS, 0.0) | {"load": load, "stress 0": rest["hours"] @ duty["stress 0"]}
    if counted == "hours":  # the other hours make room, and its own go to half load
        rest["load"] = rest["load"].mask(amounts[:, cause] > 0, 0.5)
        rest["hours"] *= 1 - value
    else:
        rest[counted] = 0.0
    return pd.concat([rest, pd.DataFrame([row | {counted: value}])])


def sweeps_about(found: Answers) -> list[Sweep]:
    learnt, law, duty = found.learnt, found.learnt.law, condensed(next(iter(found.duties.values())))
    tables, plans = [duty, *learnt.duties], []
    for at, stress in enumerate(law.stresses[:MOST_STRESSES]):
        column = f"stress {at}"
        means = np.array([np.average(t[column], weights=t["hours"]) for t in tables])
        low, high = (
            min(means[0], *stress.quoted, stress.low),
            max(means[0], *stress.quoted, stress.high),
        )
        least = low / 2 if low >= 0 and stress.kind != "temperature" else -np.inf
        values = np.linspace(max(low - (high - low) / 4, least), high + (high - low) / 4, POINTS)
        moved = [duty.assign(**{column: duty[column] + value - means[0]}) for value in values]
        plans.append((stress.name, values, moved, means))
    per_h = np.array([law.amounts(t).sum(axis=0) / t["hours"].sum() for t in tables])
    for cause, (name, counted, _) in zip(range(1, len(law.causes)), COUNTED, strict=False):
        values = np.linspace(
            0, 1 if counted == "hours" else 1.25 * per_h[:, cause].max() or 1, POINTS
        )
        moved = [_with_amount(duty, law.amounts(duty), cause, value) for value in values]
        plans.append((name, values, moved, per_h[:, cause]))
    paces = paces_under(learnt, [table for plan in plans for table in plan[2]])
    lives_h = np.split(lives_under(learnt, paces, found.to_the_end), len(plans), axis=1)
    return [
        Sweep(name, values, lives, means[1:], means[0])
        for (name, values, _, means), lives in zip(plans, lives_h, strict=True)
    ]
