import subprocess
import sys
import time

import pytest

# Long enough to be stopped part way: every candidate is trained in full.
SEARCH = [
    "--config=ensaco",
    "--config.data.end_h=120",
    "--config.search.ants=4",
    "--config.search.generations=40",
    "--config.search.frugal=false",
    "--config.model.hidden=8",
    "--config.model.steps=60",
]


class Command:
    """Runs fcjax as a user would, in a scratch folder."""

    search = SEARCH

    def __init__(self, folder):
        self.folder, self.started = folder, []

    def start(self, *arguments, **options):
        process = subprocess.Popen(
            [sys.executable, "-m", "fcjax.main", *map(str, arguments)],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )
        self.started.append(process)
        return process

    def finish(self, process):
        output = process.communicate(timeout=240)[0]
        assert "Traceback" not in output, output
        return process.returncode, output

    def run(self, *arguments, **options):
        return self.finish(self.start(*arguments, **options))

    def wait_for_checkpoint(self, process, workdir, name="search.csv"):
        deadline = time.monotonic() + 240
        while not (workdir / name).exists():
            assert process.poll() is None, process.communicate()[0]
            assert time.monotonic() < deadline
            time.sleep(0.005)


@pytest.fixture
def command(tmp_path):
    command = Command(tmp_path)
    yield command
    for process in command.started:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def uninterrupted(tmp_path_factory):
    """The workdir of the search run to its end on two devices."""
    command = Command(tmp_path_factory.mktemp("uninterrupted"))
    status, output = command.run(*SEARCH, "--config.runtime.devices=2")
    assert status == 0, output
    [workdir] = command.folder.glob("runs/ensaco-*")
    return workdir
