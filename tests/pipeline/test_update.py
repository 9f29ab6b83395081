"""The same command on a log that has grown: its workdir, its history and its news."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fcjax
from fcjax.findings import Finding
from fcjax.logs.formats import text_streams
from fcjax.pipeline.history import ALONE, Answer, Ending, RunHistory
from fcjax.report.console import show_answer
from fcjax.report.news import history_table, news_in

STORED = Path(__file__).parents[1] / "stored"
QUICK = {"model.name": "last_value"}


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("fcjax.report.rendering._svgs", lambda figure: ["", ""])
    monkeypatch.setattr(text_streams, "BLOCK_CHARACTERS", 5000)


def log_of(hours, seed=0, collapse_h=np.inf):
    """A simulated stack that loses 0.1 mV/h."""
    time_h = np.arange(0, hours, 0.25)
    volts = 3.3 - 1e-4 * time_h + np.random.default_rng(seed).normal(0, 0.002, len(time_h))
    volts -= 0.03 * (time_h - collapse_h).clip(0)
    return pd.DataFrame({"Time (h)": time_h, "U (V)": volts.round(4), "I (A)": 70.0})


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_log_goes_on_in_its_workdir_until_its_past_changes(tmp_path, capsys):
    path, runs, shares = tmp_path / "log.csv", tmp_path / "runs", []

    def morning(log, **options):
        log.to_csv(path, index=False)
        shares.clear()
        return fcjax.run(path, "prognosis", QUICK, under=runs, **options)

    def progress(stage, done, total):
        shares.append(done / total)

    first = morning(log_of(400))
    assert first.summary["news"] == [] and "news" not in repr(first)
    quiet = morning(log_of(424), progress=progress)
    assert quiet.workdir == first.workdir and shares[0] > 0.8
    assert repr(quiet).split("\n")[1] == "No news since the log ended at 400 h."
    assert quiet.summary == fcjax.run(path, "prognosis", QUICK).summary

    failing = log_of(448, collapse_h=430)
    news = morning(failing, announce=show_answer).summary["news"]
    assert news[0]["kind"] == "collapse" and 425 < news[0]["time_h"] < 440
    assert capsys.readouterr().out.count(news[0]["text"]) == 1
    assert "News. Collapse:" in (first.workdir / "report.html").read_text(encoding="utf-8")
    # The readings count, not their form.
    again = fcjax.run(failing, "prognosis", QUICK, workdir=first.workdir)
    assert again.summary["news"] == news and next(iter(again.summary)) == "news"
    assert pd.read_csv(first.workdir / "history.csv")["end_h"].tolist() == [400, 424, 448]

    kept, edited = files_in(first.workdir), log_of(460, collapse_h=430)
    edited.loc[100, "U (V)"] += 1e-4
    for other in (edited, log_of(424)):
        with pytest.raises(fcjax.UserError, match="does not begin with the readings"):
            fcjax.run(other, "prognosis", QUICK, workdir=first.workdir)
    assert morning(log_of(400)).workdir.name == f"{first.workdir.name}-2"
    assert files_in(first.workdir) == kept


def test_a_record_grows_too_but_a_fitted_model_keeps_its_data(tmp_path):
    shorter, longer = (fcjax.read_record(log_of(hours)) for hours in (400.5, 424))
    for record in (shorter, longer):
        done = fcjax.run(record, "prognosis", QUICK, workdir=tmp_path / "prognosis")
    assert len(done.tables["history"]) == 2
    assert "history" not in fcjax.run(shorter, "esn", QUICK, workdir=tmp_path / "fit").tables
    with pytest.raises(fcjax.UserError, match="differs in: data"):
        fcjax.run(longer, "esn", QUICK, workdir=tmp_path / "fit")


def test_a_fleets_news_names_the_stack(tmp_path):
    def morning(**logs):
        for name, log in logs.items():
            log.to_csv(tmp_path / f"{name}.csv", index=False)
        settings = {"fleet.reports": "none"}
        done = fcjax.run(tmp_path / "*.csv", "fleet", settings, workdir=tmp_path / "run")
        return {(each["subject"], each["kind"]) for each in done.summary["news"]}, done

    assert not morning(a=log_of(400), b=log_of(400, 1), c=log_of(400, 2))[0]
    assert len(list((tmp_path / "run" / "bookmarks").iterdir())) == 3
    news, _ = morning(a=log_of(424), b=log_of(424, 1, collapse_h=406), c=log_of(424, 3))
    assert {("b", "collapse"), ("c", "log_changed")} <= news and "a" not in dict(news)
    assert morning()[0] == news
    news, done = morning(a=log_of(448))
    assert not news and done.tables["history"]["update"].tolist() == [0, 0, 0, 1, 1, 1, 2]


def answer(end_h, *findings, rate=(2, 1, 3), ages_h=(4000, 5000, None), ended=False):
    found = [Finding(kind, time_h, None, kind) for kind, time_h in findings]
    ends = [Ending("10 % loss", ages_h, 10 * end_h, ended)]
    return Answer(str(end_h), end_h, end_h, "V", "h", 70.0, rate, ends, found)


def kinds_of_news(tmp_path, *answers):
    for each in answers:
        RunHistory.read(tmp_path).after({ALONE: each}).write(tmp_path)
    return history_table(replace(RunHistory.read(tmp_path), names=[ALONE]))["news"].tolist()[1:]


def test_a_finding_is_told_once_though_it_drifts_or_comes_and_goes(tmp_path):
    days = [
        answer(1000, ("step", 500)),
        answer(1024, ("step", 560), ("rate_changed", 700)),
        answer(1048, ("step", 490)),
        answer(1072, ("step", 500), ("rate_changed", 900)),
        answer(1096, ("step", 505), ("step", 300)),
        answer(3000, ("step", 505), ("step", 300)),
        answer(3024, ("step", 505), ("step", 3010), ("rate_changed", 2500)),
    ]
    assert kinds_of_news(tmp_path, *days) == [
        "rate_changed",
        "",
        "",
        "step",
        "",
        "step rate_changed",
    ]


def test_a_rate_or_an_age_that_leaves_its_last_interval_is_news(tmp_path):
    days = [
        answer(1000),
        answer(1024, rate=(2.9, 2.5, 3.5), ages_h=(4000, None, None)),
        answer(1048, rate=(2.4, 1, 3), ages_h=(3000, 3900, 4500)),
        answer(1072, ages_h=(4000, None, None)),
        answer(1080, ages_h=(4000, 9000, 80_000)),
        answer(1088, ages_h=(4000, None, None)),  # which may be at 20,000 h
        answer(1096, ages_h=(1096,) * 3, ended=True),
        answer(1120, ages_h=(1120, 1125, 1200)),
        answer(1144, ages_h=(1144,) * 3, ended=True),
    ]
    expected = ["", "life_moved rate_moved", "life_moved", "", "", "life_ended", "", ""]
    assert kinds_of_news(tmp_path, *days) == expected


def test_an_end_of_life_is_news_even_where_a_late_file_has_changed_the_past(tmp_path):
    moved = replace(answer(1024, rate=(9, 8, 10), ages_h=(1100, 1200, 1300)), past_changed=True)
    ended = replace(answer(1048, ages_h=(1048,) * 3, ended=True), past_changed=True)
    expected = ["log_changed", "log_changed life_ended"]
    assert kinds_of_news(tmp_path, answer(1000), moved, ended) == expected


def test_a_stack_that_leaves_is_an_update_and_another_rated_point_is_news(tmp_path):
    def morning(**answers):
        history = RunHistory.read(tmp_path).after(answers)
        history.write(tmp_path)
        return [(each.subject, each.kind) for each in news_in(history)], history

    usual, stepped = answer(1000), answer(1024, ("step", 500))
    morning(a=usual, b=usual, c=usual)
    for _ in range(2):
        assert morning(a=stepped, b=usual, c=usual)[0] == [("a", "step")]
    assert morning(a=stepped, b=usual)[0] == []

    at_105_a = replace(answer(1024, rate=(4, 3.5, 5), ages_h=(2000,) * 3), reference_current=105.0)
    news, history = morning(a=at_105_a)
    assert news == [("a", "reference_moved")]
    assert "at 105 A, and were at 70" in news_in(history)[0].text
    assert history_table(history)["reference_current"].tolist() == [70, 70, 105]
    # A held current is measured, and so differs a little from day to day.
    assert morning(a=replace(at_105_a, data="grown", reference_current=105.2))[0] == []


def test_a_stored_history_opens_and_an_unreadable_one_is_kept(tmp_path):
    path = Path(shutil.copy(STORED / "history-1" / "history.json", tmp_path))
    history = replace(RunHistory.read(tmp_path), names=[ALONE])
    assert history_table(history)["end_h"].tolist() == [400, 424, 448]
    assert news_in(history)[0].kind == "collapse"
    for text, why in ((json.dumps({"format": 99}), "newer fcjax"), ("{", "damaged")):
        path.write_text(text)
        with pytest.raises(fcjax.UserError, match=why):
            RunHistory.read(tmp_path)
