"""The main job: its config file, and what it shows."""

from pathlib import Path

import numpy as np
import pytest

import fcjax
from fcjax.config.resolve import resolve
from fcjax.studies.common.search_plan import without_restated

CONFIG = str(Path(__file__).parents[3] / "configs" / "ensaco.py")
SMALL = {"data.target": None, "model.steps": 20, "model.hidden": 4, "search.ants": 4}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"model.name": "seq2seq", "model.hidden": 32},
        {"search.method": "aco"},
        {"model.dropout": 0.2, "search.space": "hidden=8,16"},
    ],
)
def test_the_config_file_spells_out_the_preset(changes):
    from_file, preset = (without_restated(resolve(name, changes)) for name in (CONFIG, "ensaco"))
    assert from_file == preset and all(preset[key] for key in changes)


def test_a_changed_copy_is_obeyed(tmp_path):
    text = Path(CONFIG).read_text("utf-8").replace('hidden": 32', 'hidden": 8')
    (tmp_path / "mine.py").write_text(text.replace("0.0..0.8", "0.0..0.3"), "utf-8")
    settings = without_restated(resolve(str(tmp_path / "mine.py")))
    assert (settings.model.hidden, settings.search.space) == (8, {"dropout": "0.0..0.3"})


@pytest.mark.slow
def test_it_opens_with_the_search_and_goes_on_in_its_workdir(stack, tmp_path):
    def run(generations):
        return fcjax.run(
            stack[0], CONFIG, SMALL | {"search.generations": generations}, workdir=tmp_path
        )

    first, more = run(2), run(3)
    assert more.tables["search"][:8].equals(first.tables["search"])
    assert more.summary["search"]["resumed_from_generation"] == 2
    with pytest.raises(fcjax.UserError, match=r"search\.generations"):
        run(2)

    assert more.report.answer[0].startswith("ENSACO") and "irreversible" not in repr(more).lower()
    untuned = fcjax.run(stack[0], "lstm", SMALL | {"search.ants": None}).summary["scores"]["rmse"]
    expected = [more.summary["scores"]["rmse"], untuned, more.summary["baseline"]["rmse"]]
    leads = more.tables["leads"].set_index("lead_h")
    assert more.summary["search"]["untuned_rmse"] == pytest.approx(untuned, rel=1e-4)
    np.testing.assert_allclose(
        leads.loc[1, ["model", "untuned", "last_value"]].astype(float), expected, rtol=1e-4
    )
    values = stack[0].values
    assert leads["last_value"][24] == pytest.approx(fcjax.rmse(values[223:], values[199:-24]))
