"""Each experiment's quick mode, on simulated data."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

EXPERIMENTS = Path(__file__).parents[1] / "experiments"
SCRIPTS = [
    path for path in sorted(EXPERIMENTS.glob("*.py")) if "__main__" in path.read_text("utf-8")
]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_quick_mode_writes_results(script, tmp_path, monkeypatch):
    # A quick run is nearly all compiling, which takes half as long without optimisation.
    monkeypatch.setenv(
        "XLA_FLAGS", f"{os.getenv('XLA_FLAGS', '')} --xla_backend_optimization_level=0"
    )
    done = subprocess.run(
        [sys.executable, script, "--quick"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout and any(path.is_file() for path in (tmp_path / "runs").rglob("*"))
