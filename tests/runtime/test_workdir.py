import json

import numpy as np
import pandas as pd
import pytest

from fcjax import UserError
from fcjax.runtime.workdir import Marker, claim, replacing, write_csv, write_json


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="full"), replacing(tmp_path / "a") as draft:
        draft.write_text("half")
        raise OSError("full")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_json_is_strict(tmp_path):
    write_json(tmp_path / "a", {"x": np.array([np.nan, np.inf, 1]), "y": np.float32(2)})
    assert json.loads((tmp_path / "a").read_text()) == {"x": [None, None, 1], "y": 2}


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "a", pd.DataFrame({"=name": ["=1+1", "@x", "ok"], "n": [-1, 2, 3]}))
    assert (tmp_path / "a").read_text().split() == ["'=name,n", "'=1+1,-1", "'@x,2", "ok,3"]


def test_only_the_same_run_may_return_to_its_results(tmp_path):
    with claim(tmp_path, Marker({"seed": 1, "data": "a"})):
        (tmp_path / "summary.json").write_text("mine")
    with (
        pytest.raises(UserError, match="differs in: data"),
        claim(tmp_path, Marker({"seed": 1, "data": "b"})),
    ):
        pass
    with claim(tmp_path, Marker({"seed": 1, "data": "a"})):
        assert (tmp_path / "summary.json").read_text() == "mine"


def test_a_newer_releases_workdir_is_kept(tmp_path):
    with claim(tmp_path, Marker({}, format=99)):
        (tmp_path / "summary.json").write_text("newer")
    with pytest.raises(UserError, match="newer fcjax"), claim(tmp_path, Marker({})):
        pass


def test_a_strangers_files_and_the_input_are_safe(tmp_path):
    (tmp_path / "forecast.csv").write_text("theirs")
    with pytest.raises(UserError, match="would overwrite"), claim(tmp_path, Marker({})):
        pass
    with (
        pytest.raises(UserError, match="input"),
        claim(tmp_path, Marker({}), [tmp_path / "forecast.csv"]),
    ):
        pass
