"""A stored search goes on as it began, on its own log and on no other."""

import functools
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from simulated_bench import simulate_bench
from simulated_programme import Rig

import fcjax
from fcjax.config.catalogue import SETTINGS
from fcjax.data.health.derive import to_record

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[2] / "stored"
STEP_LOG = STORED / "temperature_step_log.csv"


def rerun(workdir, log, /, **options):
    settings = json.loads((workdir / "fcjax-run.json").read_text())["identity"]
    config, _ = settings.pop("preset"), settings.pop("data")
    return fcjax.run(log, config, settings, **options)


def searched_before(workdir, log, /, **options):
    """The generations that a rerun starts with. It is stopped there."""

    def stop(stage, done, total):
        if stage == "Searching":
            raise InterruptedError(done)

    with pytest.raises(InterruptedError) as stopped:
        rerun(workdir, log, progress=stop, **options)
    return stopped.value.args[0]


def derive_otherwise(monkeypatch, drift_per_h):
    """Stands for a release that corrects a log differently."""

    def derive(log, as_of_h=None):
        record = to_record(log, as_of_h)
        changed = replace(record, values=record.values * (1 + drift_per_h * record.time_h))
        return changed.derived_by(functools.partial(derive, log), as_of_h or log.end_h)

    monkeypatch.setattr("fcjax.studies.common.source.to_record", derive)


@pytest.mark.parametrize("stored", ["format-2/stopped-corrected", "format-1/stopped-sweep"])
def test_an_old_search_is_known_by_its_losses(stored, tmp_path, monkeypatch):
    workdir = shutil.copytree(STORED / stored, tmp_path / "old")
    derive_otherwise(monkeypatch, 1e-7)
    same_rig = simulate_bench("temperature_step", rig=Rig(hours=250, interval_h=1), seed=1)[0]
    if "corrected" in stored:
        with pytest.raises(fcjax.UserError, match="differs in: data"):
            rerun(workdir, same_rig.iloc[:, :4], workdir=workdir)
    assert searched_before(workdir, STEP_LOG, under=tmp_path) == 1
    assert list(tmp_path.iterdir()) == [workdir]

    # From then on the workdir knows the log itself, and has the settings of its own release.
    derive_otherwise(monkeypatch, 1e-3)
    assert searched_before(workdir, STEP_LOG, workdir=workdir) == 1
    settings = json.loads((workdir / "fcjax-run.json").read_text())["settings"]
    expected = (0, []) if "format-1" in stored else (60, None)
    assert (settings["search.caution"], settings["data.conditions"]) == expected


def test_a_search_outlasts_another_derivation_and_other_defaults(tmp_path, monkeypatch):
    workdir = shutil.copytree(STORED / "format-3" / "lstm", tmp_path / "run")
    derive_otherwise(monkeypatch, 1e-3)
    monkeypatch.setattr(SETTINGS["search.caution"], "default", 5)
    log = pd.read_csv(STORED / "simulated_log.csv")
    log.iloc[-1, 1] += 1e-3
    with pytest.raises(fcjax.UserError, match="differs in: data"):
        rerun(workdir, log, workdir=workdir)
    assert searched_before(workdir, STORED / "simulated_log.csv", workdir=workdir) == 2
    assert json.loads((workdir / "fcjax-run.json").read_text())["settings"]["search.caution"] == 60
