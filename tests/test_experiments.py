"""Each experiment's quick mode, on simulated data, must find what is known to be so."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import fcjax

pytestmark = pytest.mark.slow

EXPERIMENTS = Path(__file__).parents[1] / "experiments"
SCRIPTS = [
    path for path in sorted(EXPERIMENTS.glob("*.py")) if "__main__" in path.read_text("utf-8")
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


def numbers(pattern, name):
    return [float(number) for number in re.findall(pattern, text(name))]


def resistance_narrows_the_shares():
    without, with_it = numbers(r"width of (\d\.\d+)", "results.txt")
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
    "curves": resistance_narrows_the_shares,
    "decisions": lambda: not stored("targets.json")[0]["ever wrong"],
    "device": lambda: max(stored("device-quick.json")["disagreement"].values()) < 1e-4,
    "disturbances": lambda: stored("a step.0.json")[0]["median error"] < 0.25,
    "duty": lambda: stored("simulated.json")[0]["median error"] < 0.3,
    "fleets": lambda: numbers(r"different in (\d+)%", "pairs.txt") == [0, 100],
    "health_checks": lambda: all(test["right"] for test in stored("collapse.json")),
    "learn_priors": lambda: table("fuel_cell.csv")["error"].max() < 0.3,
    "life_coverage": a_life_lies_in_its_interval,
    "main_job": lambda: 0.8 < table("ratios.csv")["one step"][0] < 1.1,
    "own_network": lambda: table("scores.csv").set_index("model")["crps"].idxmin() == "network",
    "phm_challenge": lambda: numbers(r"(\d) of 5", "table.md")[0] >= 3,
    "pretrain": pretraining_moves_the_weights,
    "rate_coverage": lambda: stored("simulate_stack_400.json")[0]["median error"] < 0.15,
    "read_speed": lambda: stored("results.json")["results"][0]["rows_returned"] in (4, 5),
    "scaling": lambda: table("scaling-quick.csv")["candidates"].tolist() == [4],
    "speed": lambda: all(
        0 < row["gflops"] < row["limit_gflops"] for row in stored("speed-quick.json")[:2]
    ),
    "swarm_functions": swarms_beat_random_search,
    "time_to_loss": lambda: 0.8 < stored("0.json")["fcjax: test error at 100%"] < 1.1,
    "tune_long_range": lambda: stored("esn.json")["loss"] < 0.02,
    "vehicles": lambda: stored("rates.json")[0]["median error"] < 0.2,
    "walkthroughs": lambda: "```text\n42\n```" in text("page.md"),
    "zero_shot": lambda: 1 < numbers(r"simulated 1 \| ([\d.]+)", "table.md")[0] < 6,
}


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_quick_mode_finds_a_known_result(script, tmp_path, monkeypatch):
    # A quick run is nearly all compiling, which takes half as long without optimisation.
    monkeypatch.setenv(
        "XLA_FLAGS", f"{os.getenv('XLA_FLAGS', '')} --xla_backend_optimization_level=0"
    )
    monkeypatch.chdir(tmp_path)
    done = subprocess.run([sys.executable, script, "--quick"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert RESULTS[script.stem](), done.stdout
