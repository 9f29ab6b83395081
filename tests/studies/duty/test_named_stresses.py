"""Campaigns of check-ups. All have the same shapes, so they share one compilation."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

import fcjax
from fcjax.studies.duty import model

NAMES = ["Temperature (C)", "charge_C"]
GRID = [(40, 1), (40, 2), (55, 1), (55, 2), (70, 1), (70, 2), (55, 1.4)]
SETTINGS = {"data.stack": "unit", "data.target": "Health", "duty.stresses": NAMES}


def pace(celsius, charge):
    return 2 ** ((celsius - 55) / 12) * charge**1.5 / 1000


def checkups(stresses=GRID):
    """Life ends at an exposure of 1, and the loss goes as its root. A stress may be an array."""
    rng, hours, units = np.random.default_rng(0), np.arange(13) * 100.0, []
    for unit, own in enumerate(stresses):
        exposure = np.cumsum(np.diff(hours, prepend=0) * pace(*own)) * rng.lognormal(0, 0.03)
        health = 1 - 0.1 * np.sqrt(exposure) + rng.normal(0, 3e-4, 13) * (hours > 0)
        columns = {"unit": f"u{unit}", "Time (h)": hours, "Health": health}
        units.append(pd.DataFrame(columns | dict(zip(NAMES, own, strict=True))))
    return pd.concat(units, ignore_index=True)


@pytest.fixture
def ask(tmp_path):
    def run(log, table="duty,Temperature (C),charge_C\nmild,35,1.2\n", **more):
        (tmp_path / "duties.csv").write_text(table)
        settings = SETTINGS | {"duty.table": tmp_path / "duties.csv"} | more
        return fcjax.run(log, "duty", settings)

    return run


def test_life_and_effects_with_a_step_of_stress_and_a_table_of_stacks(ask, tmp_path):
    stepped = np.where(np.arange(13) > 6, 70.0, 40.0)
    log = checkups([*GRID, (stepped, 1.4)])
    log.groupby("unit")["charge_C"].first().rename_axis("stack").to_csv(tmp_path / "stacks.csv")
    more = {"fleet.stacks": tmp_path / "stacks.csv", "duty.hotter_k": 12}
    done = ask(
        log.drop(columns="charge_C"), "duty,Temperature (K),charge_C\n=a,308.15,1.2\n", **more
    )
    table, true_h = done.tables["duty"], 1 / pace(np.array([35, 47]), 1.2)
    assert table["duty"].tolist() == ["=a", "=a, 12 K hotter"]
    np.testing.assert_allclose(table["q50_h"], true_h, rtol=0.15)
    assert ((table["q05_h"] < true_h) & (true_h < table["q95_h"])).all()
    heat, charge = done.summary["stresses"]
    assert charge["effect"] == pytest.approx(2**1.5, rel=0.1) and heat["learnt"] > 0.6
    factors = done.tables["acceleration"]["factor"][:7]
    np.testing.assert_allclose(factors, [pace(*own) * true_h[0] for own in GRID], rtol=0.2)
    np.testing.assert_allclose(done.tables["tests"]["pace_over_predicted"], 1, atol=0.2)


@pytest.mark.parametrize(
    ("stresses", "note"),
    [
        ([(t, 1) for t, _ in GRID], "never vary in charge_C"),
        ([(t, t / 40) for t, _ in GRID], "always vary together"),
    ],
)
def test_what_the_tests_cannot_show_is_said_and_wide(ask, stresses, note):
    done = ask(checkups(stresses), "duty,Temperature (C),charge_C\nnear,40,1\nfar,40,2.5\n")
    near, far = done.tables["duty"].eval("q95_h / q05_h")
    [finding] = done.summary["findings"]
    assert note in " ".join(done.summary["notes"]) and far > 2 * near
    assert finding["kind"] == "stress_untested" and "far" in finding["text"]
    assert "near" not in finding["text"]


def test_the_evidence_is_that_of_one_dense_gaussian(ask):
    learnt = ask(checkups()).outcome.answers.learnt
    campaign, logs, offsets = learnt.campaign, learnt.fitted.logs[0], learnt.fitted.offsets[0, 0]

    def parts():
        tangent = model.tangent_at(campaign, offsets, np.log(learnt.fitted.loss))
        rows = model.regression(campaign, tangent, jax.numpy.asarray(offsets))
        white = model.whitened(campaign, tangent, logs)
        return rows, tangent.slope, white, model.log_evidence(logs, campaign, tangent, rows)

    with jax.enable_x64(True):
        rows, slope, white, evidence = jax.tree.map(
            np.asarray, fcjax.runtime.compiling.stage(parts)()
        )
    columns = np.dstack([rows[..., :-1], slope[..., None] * white.basis[:, None]]) * white.spread
    columns, tests = columns.reshape(slope.size, -1), np.eye(len(slope))
    own = np.einsum("nm,npq->npmq", tests, np.linalg.inv(white.root.mT @ white.root))
    covariance = columns @ columns.T + own.reshape(slope.size, -1)
    dense = multivariate_normal(cov=covariance, allow_singular=True).logpdf(rows[..., -1].ravel())
    assert evidence - slope.size * np.log(2 * np.pi) / 2 == pytest.approx(dense, abs=1e-3)


@pytest.mark.parametrize(
    ("table", "more", "message"),
    [
        ("duty,charge_C\na,1\n", {}, "gives no Temperature"),
        ("duty,Temperature (C),charge_C\na,hot,1\n", {}, "A stress is a number"),
        ("name,charge_C\na,1\n", {}, "a column named duty"),
        ("duty,depth\na,1\n", {"duty.stresses": "depth"}, "no column of numbers gives that"),
        ("", {"duty.starts_times": 2}, "Unset duty.stresses"),
    ],
)
def test_mistakes_name_their_remedy(ask, table, more, message):
    with pytest.raises(fcjax.UserError, match=message):
        ask(checkups(GRID[:2]), table, **more)
