import sys
from pathlib import Path

import numpy as np
import pytest

from fcjax import UserError, preset
from fcjax.config.catalogue import PRESETS
from fcjax.config.resolve import load_config, resolve
from fcjax.studies.common.search_plan import without_restated

CONFIGS = Path(__file__).parents[1] / "configs"


@pytest.mark.parametrize("name", PRESETS)
def test_each_file_is_its_preset(name):
    changes = {"model.path": "somewhere"} if name == "apply" else {}
    from_file = resolve(str(CONFIGS / f"{name}.py"), changes)
    assert without_restated(from_file) == without_restated(resolve(name, changes))


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        *(
            ("data.recoveries", typed, (49, 186.5))
            for typed in ("49,186.5", "[49, 186.5]", "(49,186.5,)")
        ),
        ("data.recoveries", 49, (49,)),
        ("data.recoveries", "none", ()),
        ("data.recoveries", "", None),
        *(
            ("data.exclude_h", typed, ((0, 24), (400, 450)))
            for typed in ("0-24,400-450", "[(0, 24), (400, 450)]", [(0, 24), (400, 450)])
        ),
        ("life.loss_percent", "3.5,10%", (3.5, 10)),
        ("data.exclude_h", np.array([[0.0, 24.0]]), ((0, 24),)),
        ("data.conditions", "[TinWAT (°C)]", ("TinWAT (°C)",)),
        ("search.frugal", "False", False),
        ("search.ants", "1e2", 100),
        ("data.path", r"C:\logs\a,b.csv", r"C:\logs\a,b.csv"),
    ],
)
def test_values_as_people_type_them(key, typed, meant):
    assert resolve("ensaco", {key: typed})[key] == meant


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"search.antz": 3}, "Did you mean search.ants"),
        ({"horizon_h": 3}, "Did you mean forecast.horizon_h"),
        ({"search.ants": "3.5"}, "whole number"),
        ({"data.step_h": "nan"}, "above 0"),
        ({"data.step_h": "0,5"}, "above 0"),
        ({"data.exclude_h": "30-20"}, "ending after"),
        ({"model.s": 0.5}, "lstm model has no setting model.s"),
        ({"model.path": "x"}, "apply"),
        ({"sweep.seeds": "1,2"}, "fcjax sweep"),
        ({"search.ants": 20_000, "search.generations": 10_000}, "at most"),
    ],
)
def test_mistakes_name_their_cause(changes, message):
    with pytest.raises(UserError, match=message):
        resolve("ensaco", changes)


def test_a_changed_preset_is_checked_too():
    config = preset("transformer")
    config.model.s = 0.3
    assert resolve(config)["model.s"] == 0.3
    config.model.windw = 3
    with pytest.raises(UserError, match=r"Did you mean model\.window"):
        resolve(config)


def test_it_may_import_a_module_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "chosen_preset.py").write_text("NAME = 'esn'")
    lines = ["import fcjax, chosen_preset", "get_config = lambda: fcjax.preset(chosen_preset.NAME)"]
    (tmp_path / "mine.py").write_text("\n".join(lines))
    assert load_config(str(tmp_path / "mine.py")).preset == "esn"
