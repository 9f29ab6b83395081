"""What is said of each duty and each stress."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from fcjax.blocks.arrays import Floats
from fcjax.blocks.robust import LEVELS, Z_90
from fcjax.data.findings import Finding
from fcjax.studies.duty.campaign import Learnt
from fcjax.studies.duty.lives import (
    Paces,
    beyond_the_tests,
    exposures_to_the_end,
    lives_under,
    paces_under,
)
from fcjax.studies.duty.next_test import NextTest, next_tests

# The doubt in the log of a duty's pace, beyond that in the least known test's, that is a finding.
UNTESTED = 0.3
BY_CHANCE = 0.05


class StressEffect(NamedTuple):
    """Of a cause: the loss for one unit of it. Of a stress: the factor on the pace."""

    name: str
    between: list[float] | None  # the two values of a stress that the factor compares
    logs: Floats  # [DRAWS]
    learnt: float  # the share of the prior's width that the tests took away

    @property
    def quantiles(self) -> Floats:
        return np.exp(np.quantile(self.logs, LEVELS))


@dataclass(frozen=True, eq=False)
class Answers:
    learnt: Learnt
    duties: Mapping[str, pd.DataFrame]
    paces: Paces
    test_paces: Paces
    to_the_end: Floats  # [DRAWS, 1] the exposure that ends a life
    lives_h: Floats  # [LEVELS, duties]
    steady_h: Floats
    effects: list[StressEffect]
    next_tests: list[NextTest]
    findings: list[Finding]

    @property
    def shares(self) -> Floats:
        """[DRAWS, duties, causes]."""
        return self.paces.by_cause / self.paces.by_cause.sum(axis=2, keepdims=True)

    def acceleration(self, duty: int) -> Floats:
        """[LEVELS, tests]: how many hours of that duty an hour of each test is worth."""
        tests, own = self.test_paces, self.paces.of(slice(duty, duty + 1))
        apart = tests.expected - own.expected
        spread = np.sqrt(apart.var(axis=0) + (tests.unknown + own.unknown).mean(axis=0))
        return np.exp(np.median(apart, axis=0) + np.outer([-Z_90, 0, Z_90], spread))


def effects_of(learnt: Learnt) -> list[StressEffect]:
    law, draws, prior = learnt.law, learnt.draws, learnt.prior_spread

    def effect(name: str, between: list[float] | None, logs: Floats, before: float) -> StressEffect:
        return StressEffect(name, between, logs, float(np.clip(1 - logs.std() / before, 0, 1)))

    allowance = np.median([one.allowance for one in learnt.trials])
    losses = np.log(allowance * learnt.seen) + draws.level + draws.causes
    effects = [
        effect(cause, None, logs, np.hypot(prior.level[0], spread))
        for cause, logs, spread in zip(law.causes, losses.T, prior.causes, strict=True)
        if len(law.causes) > 1
    ]
    for at, stress in enumerate(law.stresses):
        standard = np.outer(stress.standard(stress.quoted), np.arange(len(law.stresses)) == at)
        change = np.diff(law.features(standard), axis=0)[0]
        before = float(np.linalg.norm(change * prior.slopes))
        effects.append(effect(stress.name, stress.quoted.tolist(), draws.slopes @ change, before))
    return effects


def untested(learnt: Learnt, names: list[str], paces: Paces, tests: Paces) -> list[Finding]:
    """For the duties whose pace the tests leave open, with what it hangs on most."""
    effects, doubt = effects_of(learnt), paces.expected.var(axis=0) + paces.unknown.mean(axis=0)
    beyond = doubt - tests.expected.var(axis=0).max()
    apart = paces.expected - tests.expected.mean(axis=1, keepdims=True)
    by_subject: dict[str, list[int]] = {}
    for at in np.flatnonzero(beyond > UNTESTED**2).tolist():
        ties = [abs(np.cov(apart[:, at], each.logs)[0, 1]) / each.logs.std() for each in effects]
        by_subject.setdefault(effects[np.argmax(ties)].name, []).append(at)
    return [
        Finding(
            "stress_untested",
            0.0,
            subject,
            f"The life under {', '.join(f'“{names[at]}”' for at in found[:3])}"
            + f" and {len(found) - 3:,} more" * (len(found) > 3)
            + f" hangs on the effect of {subject.replace('_', ' ')}, of which the tests show too "
            "little. It rests on wide priors, and so its interval is wide.",
        )
        for subject, found in by_subject.items()
    ]


def misfits(learnt: Learnt) -> list[Finding]:
    """Where more tests than chance allows lie outside what the others predict."""
    count, missed = len(learnt.trials), int((~learnt.foreseen).sum())
    if not missed or bdtrc(missed - 1, count, 0.1) > BY_CHANCE:
        return []
    worst = learnt.trials[int(np.argmax(np.abs(np.divide(*learnt.left_out))))].name
    text = (
        f"{missed:,} of the {count:,} tests age otherwise than the rest predict, most of all "
        f"“{worst}”. So the lives are less sure than their intervals say. Check that the stacks "
        "are of one design, and give data.area_cm2 or fleet.stacks if they differ in size."
    )
    return [Finding("poor_fit", 0.0, worst, text)]


def answer(learnt: Learnt, duties: Mapping[str, pd.DataFrame]) -> Answers:
    every = paces_under(learnt, [*duties.values(), *learnt.duties])
    paces, tests = every.of(slice(len(duties))), every.of(slice(len(duties), None))
    expected, steady = exposures_to_the_end(ahead := beyond_the_tests(learnt))
    lives_h, steady_h = (lives_under(learnt, paces, each) for each in (expected, steady))
    return Answers(
        *(learnt, duties, paces, tests, expected, lives_h, steady_h[1], effects_of(learnt)),
        next_tests(learnt, duties, ahead, expected, lives_h),
        [*misfits(learnt), *untested(learnt, list(duties), paces, tests)],
    )
