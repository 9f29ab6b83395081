from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fcjax
from fcjax.studies.stacks import reading as fleet_stacks
from fcjax.studies.stacks.comparison import CommonRates, compare_groups, compare_stacks

pytestmark = pytest.mark.slow

LIFE = {"life.initial": 1.0, "life.loss_percent": 20}


def unit(life, seen, seed=0, power=3):
    """A simulated unit whose loss speeds up, and reaches 20 % at `life`."""
    age = np.arange(int(seen))
    noise = np.random.default_rng(seed).normal(0, 3e-4, len(age))
    return fcjax.Record.from_values(1 - 0.06 * age / life - 0.14 * (age / life) ** power + noise)


def table_of(data, settings=LIFE, **options):
    return fcjax.run(data, "fleet", settings, **options).tables["fleet"].set_index("stack")


def log_of(rate, seed, cells=5, hours=300):
    record = fcjax.simulate_stack(hours, seed, rate_uv_per_h=rate, spacing_h=60, cells=cells)[0]
    return pd.DataFrame({"Time (h)": record.time_h, "Voltage (V)": record.values})


@pytest.fixture(scope="module")
def finished():
    lives = np.exp(np.random.default_rng(0).normal(np.log(200), 0.2, 12))
    return {f"old {n}": unit(life, 1.1 * life, n) for n, life in enumerate(lives)}, lives


def test_a_running_stack_learns_of_a_knee_and_an_odd_one_keeps_to_itself(finished):
    odd = fcjax.Record.from_values(1 - 2e-5 * np.arange(60) + 1e-5 * np.sin(np.arange(60)))
    table = table_of({**finished[0], "new": unit(210, 60), "odd": odd, "bad": "no such.csv"})
    new = table.loc["new"]
    assert new["q05_h"] < 150 < new["q95_h"] < new["at_present_rate_h"]
    assert new["q50_h"] == pytest.approx(150, rel=0.15) and not new["unlike_fleet"]
    assert table.loc["odd", "unlike_fleet"]
    assert table.loc["odd", "at_present_rate_h"] == pytest.approx(9940, rel=0.02)
    assert table.loc["odd", "q50_h"] == pytest.approx(9940, rel=0.25)
    assert "no such.csv" in table.loc["bad", "error"] and table["error"].notna().sum() == 1
    np.testing.assert_allclose(table.loc[list(finished[0]), "ended_h"], finished[1], rtol=0.02)


def test_an_ended_stack_comes_first_only_while_its_log_goes_on_and_twins_are_not_odd():
    def dated(life, seed, first_day):
        values = unit(life, 200, seed, power=1).values
        times = pd.date_range(first_day, periods=200, freq="h")
        return pd.DataFrame({"Timestamp": times, "Voltage (V)": values})

    stacks = {"gone": (150, 0, "2025-01-01"), "overdue": (170, 1, "2025-06-01")}
    stacks |= {name: (3000, seed, "2025-06-02") for seed, name in enumerate("ab", 2)}
    done = fcjax.run({name: dated(*each) for name, each in stacks.items()}, "fleet", LIFE)
    table = done.tables["fleet"]
    assert table["stack"].iloc[[0, -1]].tolist() == ["overdue", "gone"]
    assert done.report.answer[0].startswith("Act first on overdue. Its life ended")
    assert not table["unlike_fleet"].any()


def test_stacks_that_have_not_failed_are_evidence_too():
    def left_h(seen):
        peers = {f"old {n}": unit(life, seen * life, n) for n, life in enumerate((190, 200, 220))}
        return table_of({**peers, "new": unit(210, 60)}).loc["new", "q50_h"]

    assert abs(left_h(0.85) - 150) < abs(left_h(0.25) - 150) / 3


def test_the_population_is_that_of_a_lognormal_fit(finished):
    summary = fcjax.run(finished[0], "fleet", {**LIFE, "life.target_h": 180}).summary
    [found], logs = summary["population"], np.log(finished[1])
    fit = stats.t(len(logs) - 1, logs.mean(), stats.sem(logs))
    np.testing.assert_allclose(found["median_interval"], np.exp(fit.ppf([0.05, 0.95])), rtol=0.02)
    lives = stats.lognorm(logs.std(ddof=1), scale=np.exp(logs.mean()))
    assert found["b10_h"] == pytest.approx(lives.ppf(0.1), rel=0.03)
    assert found["share_reaching_target"] == pytest.approx(lives.sf(180), abs=0.04)


def test_later_readings_change_nothing(finished, tmp_path):
    (tmp_path / "own.csv").write_text("stack,finished\nold 0,yes\nold 1,yes\n")
    settings = {**LIFE, "forecast.origin_h": 60, "fleet.stacks": tmp_path / "own.csv"}
    whole = unit(210, 150)
    changed = replace(whole, values=np.where(whole.time_h < 60, whole.values, 0.5))
    first, second = (table_of({**finished[0], "new": new}, settings) for new in (whole, changed))
    pd.testing.assert_frame_equal(first, second)
    assert first["ended_h"].notna().sum() == 2 and first.loc["old 2", "age_h"] == 60


def test_each_form_gives_the_same_and_a_rerun_reads_only_what_changed(tmp_path, monkeypatch):
    logs = {"=A1": log_of(20, 0), "B": log_of(60, 1, hours=250)}
    for folder in ("files", "folders/=A1", "folders/B"):
        (tmp_path / folder).mkdir(parents=True)
    for name, log in logs.items():
        log.to_csv(tmp_path / "files" / f"{name}.csv", index=False)
        log[:100].to_csv(tmp_path / "folders" / name / "1.csv", index=False)
        log[100:].to_csv(tmp_path / "folders" / name / "2.csv", index=False)
    joined = pd.concat([log.assign(Unit=name) for name, log in logs.items()])
    joined.to_csv(tmp_path / "all.csv", index=False)
    settings = {"fleet.reports": "none"}
    expected = table_of(logs, settings)
    forms = [(tmp_path / place, {}) for place in ("files", "files/*.csv", "folders")]
    forms += [(table, {"data.stack": "Unit"}) for table in (joined, tmp_path / "all.csv")]
    for data, more in forms:
        pd.testing.assert_frame_equal(table_of(data, settings | more), expected, rtol=1e-4)

    read, reader = [], fleet_stacks.read_stack
    monkeypatch.setattr(fleet_stacks, "read_stack", lambda s: read.append(s.name) or reader(s))
    table_of(tmp_path / "files", settings, workdir=tmp_path / "run")
    log_of(60, 1).to_csv(tmp_path / "files" / "B.csv", index=False)
    table = table_of(tmp_path / "files", settings, workdir=tmp_path / "run")
    assert read == ["=A1", "B", "B"] and table.loc["B", "age_h"] == 300
    assert "\n'=A1," in (tmp_path / "run" / "fleet.csv").read_text()


def test_stacks_of_other_sizes_are_compared_per_cell_and_designs_need_repeats(tmp_path):
    logs = {"a": log_of(20, 0, 5, 400), "b": log_of(20, 1, 20, 400), "c": log_of(80, 2, 5, 400)}
    (tmp_path / "own.csv").write_text("stack;group;data.cells\na;X;5\nb;X;20\nc;Y;5\n")
    summary = fcjax.run(logs, "fleet", {"fleet.stacks": tmp_path / "own.csv"}).summary
    pairs = {pair["first"] + pair["second"]: pair for pair in summary["comparisons"]}
    assert {name: pair["differ"] for name, pair in pairs.items()} == {"ab": 0, "ac": 1, "bc": 1}
    assert pairs["bc"]["difference_per_h"] == pytest.approx(-60e-6, rel=0.25)
    assert summary["group_comparisons"][0]["differ"] is None


def rates_of(per_h, error):
    return CommonRates(per_h, per_h - 1.645 * error, per_h + 1.645 * error, True, None, "A", ())


def test_many_pairs_raise_no_more_false_alarms_than_one():
    draws = np.random.default_rng(0).normal(size=(400, 10))
    alarms = [any(p.differ for p in compare_stacks("abcdefghij", rates_of(x, 1))) for x in draws]
    assert 0.01 < np.mean(alarms) < 0.07


def test_groups_get_welchs_interval():
    per_h = np.array([10.0, 12, 15, 20, 28, 23, 31])
    [found] = compare_groups("AAABBBB", per_h, np.full(7, 0.01))
    expected = stats.ttest_ind(per_h[:3], per_h[3:], equal_var=False).confidence_interval()
    np.testing.assert_allclose(found.interval, expected)


def test_real_lasers_with_seventeen_readings_each(real_data):
    path = real_data / "fleets" / "lasers.csv"
    name, hours, current = pd.read_csv(path)
    table = table_of(path, {"data.stack": name, "data.target": current, "life.threshold": 10})
    slopes = pd.read_csv(path).groupby(name).apply(lambda u: u[current].max() / u[hours].max())
    assert table["ended_h"].notna().sum() == 3 and table["error"].isna().all()
    np.testing.assert_allclose(np.sort(table["irreversible_per_h"]), np.sort(slopes), rtol=0.2)


def test_with_nothing_to_learn_a_stack_has_the_life_of_its_own_prognosis():
    record = fcjax.simulate_stack(700, 2)[0]
    row = table_of({"it": record, "young": fcjax.simulate_stack(40, ageing="none")[0]}, {}).loc[
        "it"
    ]
    own = fcjax.remaining_life(record, record.end_h).life[0]
    for key in ("q05_h", "q50_h", "q95_h", "at_present_rate_h"):
        assert row[key] == pytest.approx(getattr(own, key), rel=1e-3)


def test_a_long_life_lowers_no_b10_and_a_dip_that_passed_is_no_end(finished):
    few = dict(list(finished[0].items())[:6])
    dipped = replace(
        few["old 0"], values=few["old 0"].values - 0.3 * (abs(few["old 0"].time_h - 50) < 15)
    )
    more = few | {"old 0": dipped, "good": unit(1e6, 100), "slow": unit(700, 800)}
    before, after = (fcjax.run(each, "fleet", LIFE).summary for each in (few, more))
    assert after["population"][0]["b10_h"] > 0.99 * before["population"][0]["b10_h"]
    assert after["stacks"]["old 0"]["life"][0]["ended_h"] == pytest.approx(finished[1][0], rel=0.02)


def test_the_band_holds_the_level_that_is_to_come():
    made = {str(seed): fcjax.simulate_stack(800, 50 + seed) for seed in range(8)}
    records = {name: record for name, (record, _) in made.items()}
    ahead = fcjax.run(records, "fleet", {"forecast.origin_h": 600}).tables["forecast"]
    true = [
        made[name][1].operating_level[int(age)] for name, age in ahead[["stack", "age_h"]].values
    ]
    assert ahead["q05"].le(true).mul(ahead["q95"].ge(true)).mean() >= 0.8
    assert (ahead["q95"] - ahead["q05"]).median() < 0.03
