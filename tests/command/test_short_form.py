import subprocess
import sys

import pytest

from fcjax.config.catalogue import PRESETS, keys_of
from fcjax.main import _parse, main


def test_both_forms_say_the_same():
    short = _parse(["prognosis", "my log.csv", "--life.target_h=5000", "--workdir", "out"])
    flags = ["--config.life.target_h=5000", "--config.data.path=my log.csv", "--workdir=out"]
    assert short == _parse(["--config=prognosis", *flags])
    assert short == ("prognosis", {"data.path": "my log.csv", "life.target_h": "5000"}, "out")


def test_help_fits_a_screen_and_a_preset_lists_its_own_keys(capsys):
    main(["--help"])
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    main(["prognosis", "--help"])
    shown = capsys.readouterr().out
    assert "life.rate_limit" in shown and "fleet.reports" not in shown and "search." not in shown
    assert all("data.path" in keys_of(name) for name in PRESETS)


@pytest.mark.slow
def test_a_closed_pipe_gives_no_traceback_and_loses_no_output(tmp_path):
    command = [sys.executable, "-m", "fcjax.main", "inspect", f"--workdir={tmp_path}/out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 0 and (tmp_path / "out/summary.json").exists()
