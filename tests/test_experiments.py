"""Each experiment's quick mode must find what is known to be so, and the runner must write it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import papers
import pytest
import results
from results import Experiment, Runner

import fcjax
from fcjax.papers.study import Claim, judged

pytestmark = pytest.mark.slow

EXPERIMENTS = Path(__file__).parents[1] / "experiments"
PAGES = [
    EXPERIMENTS.parent / "docs" / f"{n}.md" for n in ("results", "speed", "benchmark", "papers")
]


def found(name):
    [path] = Path("runs").rglob(name)
    return path


def text(name):
    return found(name).read_text("utf-8")


def stored(name):
    return json.loads(text(name))


def table(name):
    return pd.read_csv(found(name))


def cells(name, column):
    """The first number in each cell of one column of a table that a script gave."""
    header, _, *rows = (line.split(" | ") for line in text(f"tables/{name}.md").splitlines())
    return [float(re.match(r"[\d.]+", row[header.index(column)])[0]) for row in rows]


def resistance_narrows_the_shares():
    without, with_it = cells("shares", "Width")
    return with_it < without / 2


def swarms_beat_random_search():
    losses = table("table.csv").query("function == 'ackley' and d == 2").set_index("swarm")["50"]
    return losses.drop("random").max() < losses["random"]


def a_life_lies_in_its_interval():
    [life] = stored("slowing.0.json")
    return life["operating_q05_h"] < life["operating_true_h"] < life["operating_q95_h"]


def pretraining_moves_the_weights():
    tuned = fcjax.load_weights(found("weights.npz"))
    return abs(tuned.tree["params"]["context"]["bias"]).max() > 0


RESULTS = {
    "benchmark": lambda: cells("fuel_cells", "Skill")[0] > cells("fuel_cells", "Skill")[1] == 0,
    "curves": resistance_narrows_the_shares,
    "decisions": lambda: not stored("targets.json")[0]["ever wrong"],
    "device": lambda: max(stored("device.json")["disagreement"].values()) < 1e-4,
    "disturbances": lambda: stored("a step.0.json")[0]["median error"] < 0.25,
    "duty": lambda: stored("simulated.json")[0]["median error"] < 0.3,
    "fleets": lambda: cells("pairs", "Called different") == [0, 1],
    "health_checks": lambda: all(test["right"] for test in stored("collapse.json")),
    "learn_priors": lambda: max(cells("fuel_cell", "Median error, %")) < 30,
    "life_coverage": a_life_lies_in_its_interval,
    "main_job": lambda: 0.8 < cells("step", "Mean")[1] < 1.1,
    "own_network": lambda: cells("stacks", "The network") < cells("stacks", "`last_value`"),
    "phm_challenge": lambda: cells("score", "Covered")[0] >= 3,
    "pretrain": pretraining_moves_the_weights,
    "rate_coverage": lambda: stored("simulate_stack_400.json")[0]["median error"] < 0.15,
    "read_speed": lambda: stored("log-0.json")[0]["rows_returned"] in (4, 5),
    "scaling": lambda: table("scaling-quick.csv")["candidates"].tolist() == [4],
    "speed": lambda: all(
        0 < row["gflops"] < row["limit_gflops"] for row in stored("speed.json")[:2]
    ),
    "swarm_functions": swarms_beat_random_search,
    "time_to_loss": lambda: 0.8 < stored("0.json")["fcjax: test error at 100%"] < 1.1,
    "tune_long_range": lambda: stored("esn.json")["loss"] < 0.02,
    "vehicles": lambda: stored("rates.json")[0]["median error"] < 0.2,
    "walkthroughs": lambda: "```text\n42\n```" in text("page.md"),
    "zero_shot": lambda: 1 < cells("crps", "s = 0")[0] < 6,
}


@pytest.mark.parametrize("name", RESULTS)
def test_quick_mode_finds_a_known_result(name, tmp_path, monkeypatch):
    # A quick run is nearly all compiling, which takes half as long without optimisation.
    monkeypatch.setenv(
        "XLA_FLAGS", f"{os.getenv('XLA_FLAGS', '')} --xla_backend_optimization_level=0"
    )
    monkeypatch.chdir(tmp_path)
    script, manual = EXPERIMENTS / f"{name}.py", [page.read_bytes() for page in PAGES]
    done = subprocess.run([sys.executable, script, "--quick"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert RESULTS[name](), done.stdout
    assert [page.read_bytes() for page in PAGES] == manual


def test_every_script_is_tried():
    scripts = {at.stem for at in EXPERIMENTS.glob("*.py") if "__main__" in at.read_text("utf-8")}
    # The papers' presets are slow to compile, and have tests of their own.
    assert scripts - {"papers", "reference", "results"} == set(RESULTS)


def test_the_verdicts_are_the_presets_own():
    index = pd.MultiIndex.from_product([papers.PROTOCOLS, range(3)], names=["protocol", "seed"])
    values = pd.Series([2.0, 2.0, 2.0, 0.5, 1.0, 2.0], index)
    claims = judged([Claim("It wins", "its test RMSE over PSO's", values)])
    assert list(papers.claim_rows(claims, claims["protocol"].map(papers.PROTOCOLS))) == [
        {
            "Claim": "It wins",
            "Figure": "Over PSO's",
            "The paper's": "**Fails**: 2.00",
            "Leak-free": "Open: 1.00 (0.179–5.59)",
        }
    ]


def test_each_table_of_the_four_pages_has_an_experiment():
    texts = [page.read_text("utf-8") for page in PAGES]
    tables = [block[2] for text in texts for block in results.BLOCK.finditer(text)]
    assert len(set(tables)) == sum(text.count("<!-- table:") for text in texts)
    assert {table.split(".")[0] for table in tables} <= set(results.EXPERIMENTS)
    for one in results.EXPERIMENTS.values():
        assert (EXPERIMENTS / one.command.split()[0]).exists()
        assert "--quick" not in one.command


# It does two pieces of work and keeps each. The first is done in a process of its own.
FAKE = """
import os, pathlib, subprocess, sys
out, data = pathlib.Path(sys.argv[-1]), pathlib.Path(os.environ["FCJAX_DATA"], "cell.csv")
(out / "tables").mkdir(parents=True)
for piece in ("first", "second"):
    if not (out / piece).exists():
        if pathlib.Path(f"stop before {piece}").exists():
            os._exit(9)
        print(piece, file=open("done", "a"))
        ask = [sys.executable, "-c", "from fcjax.used import VALUE; print(VALUE, end='')"]
        value = subprocess.check_output(ask) if piece == "first" else data.read_bytes()
        (out / piece).write_bytes(value)
row = " | ".join((out / piece).read_text() for piece in ("first", "second"))
(out / "tables" / "one.md").write_text(row + "\\n")
"""
PAGE = "Before.\n\n<!-- table: fake.one -->\n\n{}\n\n<!-- end -->\n\nAfter.\n"


class Project:
    """A tiny repository with one experiment."""

    def __init__(self, root):
        self.root = root

    def write(self, name, content):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(content, "utf-8")

    def make(self, *words, data="data", needs=()):
        fake = Experiment("fake.py", 7, ("*.csv",), needs)
        return Runner(self.root, {"fake": fake}, data and self.root / data).main(list(words))

    @property
    def page(self):
        return (self.root / "docs/page.md").read_text("utf-8")

    @property
    def done(self):
        path = self.root / "done"
        return path.read_text("utf-8").split() if path.exists() else []


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path / "project")
    files = {
        "docs/page.md": PAGE.format("old"),
        "experiments/fake.py": FAKE,
        "fcjax/__init__.py": '__version__ = "1"\n',
        "fcjax/used.py": "VALUE = 1\n",
        "fcjax/unused.py": "",
        "fcjax/learnt/prior.json": "{}",
        "data/cell.csv": "5",
    }
    for name, content in files.items():
        made.write(name, content)
    return made


def test_a_table_is_written_once_and_a_clean_clone_skips_it(project, tmp_path):
    assert project.make() == 0
    assert project.page == PAGE.format("1 | 5")
    assert str(tmp_path) not in (project.root / "experiments/digests.json").read_text("utf-8")
    ignored = shutil.ignore_patterns("runs", "done")
    clone = Project(shutil.copytree(project.root, tmp_path / "clone", ignore=ignored))
    clone.write("fcjax/unused.py", "CHANGED = True\n")
    clone.write("fcjax/__init__.py", '__version__ = "2"\n')
    clone.write("fcjax/used.py", '"""Now\nexplained."""\n\n# And here.\nVALUE = 1  # and here\n')
    clone.write("docs/page.md", clone.page + "More prose.\n")
    assert (clone.make(), clone.make(data=None), clone.done) == (0, 0, [])
    assert (clone.make("fake", "--force"), clone.done) == (0, ["first", "second"])


@pytest.mark.parametrize(
    ("name", "content", "row"),
    [
        ("fcjax/used.py", "VALUE = 22\n", "22 | 5"),
        ("data/cell.csv", "6", "1 | 6"),
        ("experiments/fake.py", FAKE + "CHANGED = True\n", "1 | 5"),
        ("fcjax/learnt/prior.json", "[]", "1 | 5"),
    ],
    ids=["module", "data", "script", "prior"],
)
def test_a_change_runs_it_afresh(project, name, content, row):
    project.make()
    project.write(name, content)
    assert project.make() == 0
    assert (project.page, project.done) == (PAGE.format(row), 2 * ["first", "second"])


def test_a_stopped_run_leaves_the_page_whole_and_resumes(project, capsys):
    project.write("stop before second", "")
    assert (project.make(), project.page) == (1, PAGE.format("old"))
    (project.root / "stop before second").unlink()
    project.write("fcjax/unused.py", "CHANGED = True\n")
    assert project.make() == 0
    assert (project.page, project.done) == (PAGE.format("1 | 5"), ["first", "second"])
    project.write("fcjax/used.py", "VALUE = 22\n")  # only the stopped run loaded it
    project.make("--dry-run")
    assert "7 min  its code has changed" in capsys.readouterr().out
    assert project.done == ["first", "second"]


def test_a_missing_table_leaves_the_page_whole_and_stale(project, capsys):
    page = PAGE.format("old") + PAGE.format("old").replace("fake.one", "fake.two")
    project.write("docs/page.md", page)
    assert (project.make(), project.page) == (1, page)
    assert "gave no table fake.two" in capsys.readouterr().err
    assert not (project.root / "experiments/digests.json").exists()


def test_what_is_lacking_is_named_and_the_reference_still_runs(project, capsys):
    project.write("experiments/reference.py", "print('reference', file=open('done', 'a'))")
    assert project.make(data=None) == project.make("fake", needs=("no_such_peer",)) == 1
    assert re.search(r"(?s)\*.csv in FCJAX_DATA.*needs no_such_peer", capsys.readouterr().err)
    assert project.done == ["reference"]
    with pytest.raises(SystemExit):
        project.make("mistyped")
