"""Whole commands, beside release 0.2.0 from the git history."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

RELEASE = "50a9c89"  # 0.2.0
ROOT = Path(__file__).parents[2]
AGREEMENT = 0.002  # of the two forecasts, as a share of the voltage


def _prognosis(code: Path, log: str, cache: Path, workdir: Path) -> tuple[float, float]:
    """The seconds until the command ends, and until it prints the end of life."""
    command = [sys.executable, "-m", "fcjax.main", "--config=prognosis", f"--workdir={workdir}"]
    env = {**os.environ, "PYTHONPATH": str(code), "XDG_CACHE_HOME": str(cache)}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    began, printed = time.perf_counter(), []
    with subprocess.Popen(
        [*command, f"--config.data.path={log}"], env=env, cwd=cache.parent, stdout=subprocess.PIPE
    ) as process:
        printed += [time.perf_counter() for line in process.stdout if line.startswith(b"End of")]
    if process.returncode:
        raise SystemExit(f"The prognosis of {code} failed.")
    return time.perf_counter() - began, printed[0] - began


def prognosis_rows(log: str | None, rounds: int) -> Iterator[dict]:
    """Each side runs cold and then warm, in turns. `ratio` is the release's time over ours."""
    log = str(Path(log).resolve()) if log else ""
    with tempfile.TemporaryDirectory() as scratch:
        sides = {"0.2.0": Path(scratch, "release"), "ours": ROOT}
        sides["0.2.0"].mkdir()
        archive = subprocess.check_output(["git", "archive", RELEASE, "fcjax"], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=sides["0.2.0"], check=True)
        for code in sides.values():  # as an installed package is
            subprocess.run([sys.executable, "-m", "compileall", "-q", code / "fcjax"], check=True)
        seconds, forecasts = {side: [] for side in sides}, []
        for number in range(rounds):
            for side, code in sides.items():
                cache, *workdirs = (Path(scratch, f"{side}-{number}-{n}") for n in range(3))
                (cold, printed), (warm, _) = (_prognosis(code, log, cache, w) for w in workdirs)
                seconds[side].append((cold, warm, printed))
                forecasts.append(np.genfromtxt(workdirs[1] / "forecast.csv", delimiter=",")[1:, 3])
    if not (difference := float(np.abs(forecasts[0] / forecasts[1] - 1).max())) < AGREEMENT:
        raise SystemExit(f"prognosis: the forecasts differ by {difference:.1e}.")
    theirs, ours = (np.transpose(times) for times in seconds.values())
    for name, before, now in zip(("cold", "warm", "sentence"), theirs, ours, strict=True):
        yield compared(f"prognosis-{name}", "0.2.0", before, now) | {"loss_difference": difference}


def compared(workload: str, peer: str, theirs: np.ndarray, ours: np.ndarray) -> dict:
    """A ratio's range pairs each side's fastest round with the other's slowest."""
    return {
        "workload": workload,
        "peer": peer,
        "peer_s": float(np.median(theirs)),
        "fcjax_s": float(np.median(ours)),
        "ratio": float(np.median(theirs) / np.median(ours)),
        "least": float(np.min(theirs) / np.max(ours)),
        "most": float(np.max(theirs) / np.min(ours)),
    }
