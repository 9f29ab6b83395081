"""Which one further test would narrow a duty's life the most.

A test of the usual length measures the log of its stack's pace, with that stack's own scatter.
If it ages further than any before it, it also shows how the path goes on.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from fcjax.ageing.life.prospects import Prospects
from fcjax.ageing.paths import AHEAD
from fcjax.blocks.arrays import Floats
from fcjax.blocks.robust import WIDTH_90
from fcjax.studies.duty.campaign import LANDMARKS, Learnt
from fcjax.studies.duty.lives import paces_under

# A test of one cause: its share of the rated load, and its starts and swings in an hour.
SINGLE_CAUSES = {
    "a steady half load": (0.5, 0, 0),
    "idling": (0.08, 0, 0),
    "the rated load": (1.0, 0, 0),
    "a start every hour": (0.5, 1, 0),
    "a swing of half the rated load every minute": (0.5, 0, 30),
}


class NextTest(NamedTuple):
    test: str
    hours: float
    width: float  # the ratio of the 95 % life to the 5 % one, to be expected after it


def _candidates(learnt: Learnt, duties: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    found = {f"the duty {name}": table for name, table in duties.items()}
    for at in range(0, len(learnt.trials), -(-len(learnt.trials) // LANDMARKS)):
        found[f"a repeat of {learnt.trials[at].name}"] = learnt.duties[at]
    if len(learnt.law.causes) > 1:
        heat = learnt.law.stresses[0]
        for celsius in sorted({round(heat.low), round(heat.high)}):
            for name, (load, starts, swung) in SINGLE_CAUSES.items():
                row = {"load": load, "hours": 1.0, "starts": starts, "swung": swung}
                found[f"{name} at {celsius} °C"] = pd.DataFrame([row | {"stress 0": celsius}])
    return found


def _shown_by(ahead: Prospects, to_the_end: Floats, exposures: Floats) -> Floats:
    """The variance of the log of life that following the path so far would explain."""
    ends = np.log(to_the_end[:, 0].clip(max=AHEAD[-1]))
    losses = np.log(ahead.pace.worth_h[1:])
    losses -= losses.mean(axis=1, keepdims=True)
    explained = (losses @ ends / len(ends)) ** 2 / (losses.var(axis=1) + 0.1**2)
    return np.interp(exposures - 1, AHEAD, np.append(0, np.maximum.accumulate(explained)))


def next_tests(
    learnt: Learnt,
    duties: Mapping[str, pd.DataFrame],
    ahead: Prospects,
    to_the_end: Floats,
    lives_h: Floats,
) -> list[NextTest]:
    candidates, count = _candidates(learnt, duties), len(duties)
    paces, size = paces_under(learnt, list(candidates.values())), learnt.usual_sizes
    hours = float(np.median([one.age_h[-1] for one in learnt.trials]))
    logs, unknown = paces.expected - paces.expected.mean(axis=0), paces.unknown.mean(axis=0)
    reach = np.log(hours) + np.median(paces.expected, axis=0)
    short = reach.clip(-20, 0)
    noise = (2 * size.noise**2 + size.wander**2) * np.exp(-2 * short) + size.scatter**2
    noise += (size.tilt * short) ** 2 - size.unsteady**2 * short
    shared = logs[:, :count].T @ logs / len(logs) + np.eye(count, len(unknown)) * unknown
    gains = shared**2 / (logs.var(axis=0) + unknown + noise)
    oldest = int((learnt.fitted.loss * learnt.campaign.seen).max(axis=1).argmax())
    gains = np.pad(gains, ((0, 0), (0, 1)))
    gains += _shown_by(ahead, to_the_end, np.exp(np.append(reach, np.log(2))))
    options = [(name, hours) for name in candidates]
    options += [(f"going on with {learnt.trials[oldest].name}", learnt.trials[oldest].age_h[-1])]
    with np.errstate(invalid="ignore"):  # a life that is never reached has no width
        left = (np.log(lives_h[2] / lives_h[0]) / WIDTH_90) ** 2 - gains.max(axis=1)
    widths = np.exp(WIDTH_90 * np.sqrt(left.clip(size.scatter**2)))
    best = [options[at] for at in gains.argmax(axis=1)]
    return [NextTest(name, span, width) for (name, span), width in zip(best, widths, strict=True)]
