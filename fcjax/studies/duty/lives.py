"""A new stack's life under any duty, from what a campaign taught."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy.special import ndtri

from fcjax.ageing.life.crossing import Recoveries
from fcjax.ageing.life.prospects import Prospects
from fcjax.ageing.mixture import follow
from fcjax.ageing.paths import DRAWS, pace_of
from fcjax.ageing.priors import shipped_prior
from fcjax.ageing.result import Posterior
from fcjax.blocks.arrays import Floats
from fcjax.blocks.robust import LEVELS
from fcjax.data.loss_terms import PAST
from fcjax.runtime.compiling import stage
from fcjax.studies.duty import model, posterior
from fcjax.studies.duty.campaign import Learnt

STACKS_PER_DRAW = 8
PATH_TOLERANCE = 0.004  # of the loss seen: how closely one of the prior's paths can be followed


class Paces(NamedTuple):
    """Exposure in an hour under load, as [DRAWS, duties]."""

    by_cause: Floats  # [DRAWS, duties, causes] by the law alone
    expected: Floats  # the log of the whole, with what is known of the law's misfit
    unknown: Floats  # the variance of the rest of that misfit

    def of(self, duties: slice) -> "Paces":
        return Paces._make(each[:, duties] for each in self)


def evenly_normal(count: int) -> Floats:
    """[count, 1] standard normal numbers with no sampling error of their own."""
    return ndtri((np.random.default_rng(0).permutation(count)[:, None] + 0.5) / count)


def paces_under(learnt: Learnt, duties: Sequence[pd.DataFrame]) -> Paces:
    table, owner = pd.concat(duties), np.repeat(np.arange(len(duties)), list(map(len, duties)))
    found = posterior.paces(learnt.campaign, learnt.fitted, learnt.law.doses(table, owner, owner))
    by_cause, smooth, unknown = (each[:, : len(duties)] for each in found)
    by_cause = by_cause / np.bincount(owner, table["hours"])[:, None]
    return Paces(by_cause, np.log(by_cause.sum(axis=2)) + smooth, unknown)


def lives_under(learnt: Learnt, paces: Paces, to_the_end: Floats) -> Floats:
    """[LEVELS, duties] for a new stack. Each draw stands for several, which differ as stacks do."""
    scatter = learnt.sizes[:, model.Sizes._fields.index("scatter"), None]
    shocks = evenly_normal(STACKS_PER_DRAW * DRAWS).reshape(-1, DRAWS, 1)
    hours = to_the_end / np.exp(paces.expected + np.sqrt(paces.unknown + scatter**2) * shocks)
    return np.quantile(hours, LEVELS, axis=(0, 1), method="inverted_cdf")


@stage
def _paths(powers: jax.Array, log_exposure: jax.Array) -> jax.Array:
    return jax.vmap(model.path, (0, None))(powers, log_exposure)


def beyond_the_tests(learnt: Learnt) -> Prospects:
    """A stack at the largest loss that the tests show. Its hours are units of exposure."""
    loss = np.asarray(_paths(learnt.draws.powers, np.log(PAST[1:])), float)
    loss, first = np.pad(loss, ((0, 0), (1, 0))), learnt.trials[0]
    covariance = np.cov(loss.T) + PATH_TOLERANCE**2 * np.eye(len(PAST))
    found = follow(
        PAST, loss.mean(axis=0), covariance[None], shipped_prior(first.target, first.unit)
    )
    now = Posterior(1.0, np.full(DRAWS, 1 / learnt.seen - 1), found.rate)
    left = abs(first.initial) / (first.allowance * learnt.seen) - first.sign
    return Prospects(
        now, pace_of(found.paths, 1.0, first.sign * left, found.rate), Recoveries(), 1.0
    )


def exposures_to_the_end(ahead: Prospects) -> tuple[Floats, Floats]:
    """[DRAWS, 1]: as expected, and if the rate stayed as the tests last showed it."""
    expected, steady = (
        1 + each.hours(0.0)[0, :, None] for each in (ahead, ahead.at_present_rate())
    )
    return expected, steady
