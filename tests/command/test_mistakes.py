import os
import subprocess
import sys

import pytest

from fcjax.runtime import cores as runtime


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--config=ensaco --config.data.path=nowhere.csv", "nowhere.csv"),
        ("--config=ensaco --config.data.path=log.csv --config.data.target=flux", "flux"),
        ("--config=ensaco --config.data.path=log.csv", "Too short"),
        ("--config.search.antz=3 --config=ensaco", "Did you mean search.ants"),
        ("ensaco --data.pth=log.csv", "Did you mean data.path"),
        ("--config=ensacco", "Did you mean ensaco"),
        ("ensaco log.csv more.csv", "'more.csv' belongs to no flag"),
        ("log.csv", "fcjax prognosis log.csv"),
        ("--config=ensaco --config.seed", "--config.seed=VALUE"),
        ("", "The preset is missing"),
    ],
)
def test_a_mistake_gets_a_short_message(command, tmp_path, arguments, cause):
    (tmp_path / "log.csv").write_text("Time (h),Utot (V),I (A)\n0,3.3,70\n1,3.2,70\n2,3.1,70\n")
    status, output = command.run(*arguments.split())
    assert status == 1 and cause in output and len(output.splitlines()) < 12
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("arguments", "status"), [(["--help"], 0), (["--config=esn", "--config.x=1"], 1)]
)
def test_help_and_typos_import_no_jax(arguments, status):
    script = f"""
import sys
from fcjax.main import main
assert main({arguments}) == {status}
assert not {{"jax", "pandas", "matplotlib"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_inspect_shows_names_as_text_and_needs_no_cache(command, tmp_path):
    (tmp_path / "[red]x.csv").write_text(
        "Time (h),Utot (V),[bold]a[/bold],b\x1b[31m\n0,3.3,1,5\n0.001,3.2,2,6\n"
    )
    unwritable = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "[red]x.csv")}
    status, output = command.run(
        "--config=inspect", "--config.data.path=[red]x.csv", env=unwritable
    )
    assert (
        status == 0 and "[bold]a[/bold]" in output and "[red]x" in output and "\x1b" not in output
    )


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")
@pytest.mark.parametrize(
    ("quota", "cores"), [("max 100000", 3), ("200000 100000", 2), ("1000 100000", 1)]
)
def test_devices_respect_the_cores_that_may_be_used(monkeypatch, tmp_path, quota, cores):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(runtime, "CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 5, 9})
    assert runtime.usable_cores() == cores


def test_a_console_without_our_symbols_gets_the_answer_and_the_backend(command):
    gbk = {**os.environ, "PYTHONIOENCODING": "gbk", "JAX_PLATFORMS": "cpu"}
    flags = ["esn", "--model.name=drift", "--life.loss_percent=10"]
    status, output = command.run(*flags, env=gbk, encoding="gbk")
    assert (
        status == 0 and "V/h per cell" in output and "Ran on cpu" in output and "Report:" in output
    )


def test_a_lost_time_stamp_does_not_stop_the_compile_cache(tmp_path):
    (tmp_path / "fcjax").mkdir()
    (tmp_path / "fcjax" / "jit_old-0-cache").write_bytes(b"x")
    script = "import jax, fcjax.runtime.devices as d; d.use_compile_cache(); jax.numpy.ones(3)"
    cache = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], check=True, env=cache)
    assert len(list(tmp_path.glob("fcjax/*-cache"))) > 1
