"""Failures beside the loss of voltage, in simulated fleets."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import fcjax
from fcjax.ageing.life.result import Threshold
from fcjax.studies.fleet.population import kaplan_meier, population_of, weibull_of
from fcjax.studies.stacks.reading import Service


def test_the_estimates_agree_with_scipy_s():
    rng = np.random.default_rng(0)
    lives, watched = 5000 * rng.weibull(2.7, 600), rng.uniform(1000, 7000, 600)
    ages, failed = np.minimum(lives, watched), lives < watched
    data = stats.CensoredData.right_censored(ages, ~failed)
    services = [
        Service(0.0, age, "leak" if out else None, not out)
        for age, out in zip(ages, failed, strict=True)
    ]
    shape, _, scale = stats.weibull_min.fit(data, floc=0)
    assert np.median(weibull_of(services, "leak", 2000, rng), axis=(1, 2)) == pytest.approx(
        [shape, scale], rel=0.02
    )
    at, shares = kaplan_meier(0 * ages, ages, failed)
    assert shares == pytest.approx(stats.ecdf(data).cdf.evaluate(at))


def simulated_population(rng, count=30):
    """Two causes compete with a lognormal life to the threshold, which each log shows well."""
    shapes, scales = rng.uniform(1, 4, 2), rng.uniform(6000, 14_000, 2)
    failures, worn = (
        scales * rng.weibull(shapes, (count, 2)),
        rng.lognormal(np.log(15_000), 0.2, count),
    )
    ages = np.minimum(failures.min(axis=1), rng.uniform(3000, 7000, count))
    members, lives, services = [], [], {}
    for name, (age, own, worn_h) in enumerate(zip(ages, failures, worn, strict=True)):
        members.append(
            SimpleNamespace(name=name, age_h=age, ends=[Threshold(0, 10)], axis="h", clock_per_h=1)
        )
        lives.append(SimpleNamespace(samples_h=(worn_h - age) * rng.lognormal(0, 0.05, 64)))
        cause = ("leak", "pump")[own.argmin()] if age == own.min() else None
        services[name] = Service(0.0, age, cause, not cause)

    def lasting(h):
        return np.exp(-np.sum((h / scales) ** shapes)) * stats.lognorm.sf(h, 0.2, scale=15_000)

    coming = np.sum(
        (failures.min(axis=1) > ages) & (np.minimum(failures.min(axis=1), worn) < ages + 2191.5)
    )
    return (
        population_of(members, lives, services, 0, None),
        optimize.brentq(lambda h: lasting(h) - 0.9, 1, 1e5),
        coming,
    )


def test_b10_s_interval_covers_the_truth_and_the_returns_are_as_many_as_come():
    rng = np.random.default_rng(0)
    found = [simulated_population(rng) for _ in range(100)]
    covered = np.mean(
        [low <= b10 <= high for each, b10, _ in found for low, high in [each["b10_interval"]]]
    )
    assert 0.85 <= covered <= 0.95
    expected = sum(each["returns"][0]["expected"] for each, _, _ in found)
    assert expected == pytest.approx(sum(coming for *_, coming in found), rel=0.2)


def test_a_failed_stack_has_ended_even_if_its_log_is_too_short_for_a_rate(tmp_path):
    rng, logs = np.random.default_rng(0), {}
    for name, end_h in enumerate([200, 2500, 3000, 5000, 5000, 5000]):
        hours = np.arange(0, end_h + 1, 100)
        logs[f"S{name}"] = pd.DataFrame(
            {"Time (h)": hours, "U (V)": 70 - 3e-4 * hours + rng.normal(0, 0.03, len(hours))}
        )
    (table := tmp_path / "stacks.csv").write_text(
        "stack,Failed\nS0,yes\nS1,Leak\nS2,leak\nS3,no\nS4,-\n"
    )
    settings = {"fleet.stacks": str(table), "life.target_h": 4000}
    done = fcjax.run(logs, "fleet", settings)
    assert done.summary["population"][0]["causes"] == {"Leak": 2, "failure": 1}
    assert "3 of 6 stacks" in repr(done) and "on S1" not in repr(done)
    row = done.tables["fleet"].set_index("stack").loc["S1"]
    assert (row["status"], row["verdict"], round(row["ended_h"], -1)) == ("failed", "missed", 2500)
    earlier = fcjax.run(logs, "fleet", settings | {"forecast.origin_h": 2000})
    assert earlier.summary["population"][0]["causes"] == {"failure": 1}
