"""Nothing is lost when a run is stopped, and the layout does not change its result."""

import json
import resource
import shutil
import signal
import socket

import pandas as pd
import pytest

import fcjax
from fcjax.studies.stacks.reading import Reading

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("stopping")]


def resumed_from(workdir):
    return json.loads((workdir / "summary.json").read_text())["search"]["resumed_from_generation"]


def assert_same_result(workdir, expected, **tolerance):
    for name in ("search.csv", "forecast.csv"):
        tables = [pd.read_csv(folder / name) for folder in (workdir, expected)]
        pd.testing.assert_frame_equal(*tables, **tolerance)


def test_a_killed_search_frees_its_lock_and_resumes_exactly(command, uninterrupted, tmp_path):
    arguments = (*command.search, "--workdir=w", "--config.runtime.devices=2")
    process = command.start(*arguments)
    command.wait_for_checkpoint(process, tmp_path / "w")
    process.send_signal(signal.SIGSTOP)
    status, output = command.run(*arguments)
    assert status == 1 and "Another run is using" in output
    process.kill()
    process.wait()
    assert command.run(*arguments)[0] == 0
    assert 0 < resumed_from(tmp_path / "w") < 40
    assert_same_result(tmp_path / "w", uninterrupted, check_exact=True)


def test_signals_and_a_full_disk_leave_a_checkpoint_for_any_layout(
    command, uninterrupted, tmp_path
):
    arguments, workdir = (*command.search, "--workdir=w"), tmp_path / "w"
    for stop in (signal.SIGINT, signal.SIGTERM):
        shutil.rmtree(workdir, ignore_errors=True)
        process = command.start(*arguments, "--config.runtime.devices=2")
        command.wait_for_checkpoint(process, workdir)
        process.send_signal(stop)
        status, output = command.finish(process)
        assert status == 128 + stop and "resumes" in output

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    status, output = command.run(*arguments, "--config.runtime.devices=2", preexec_fn=no_room)
    assert status == 1 and "too large" in output and not (workdir / "summary.json").exists()
    assert command.run(*arguments, "--config.runtime.devices=1")[0] == 0
    assert 0 < resumed_from(workdir) < 40
    assert_same_result(workdir, uninterrupted, rtol=1e-4)


def cluster(command, *arguments):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    shared = [*(arguments or command.search), "--workdir=w", "--config.runtime.devices=1"]
    shared += [f"--config.runtime.coordinator=127.0.0.1:{port}", "--config.runtime.processes=2"]
    return [command.start(*shared, f"--config.runtime.process={index}") for index in (0, 1)]


@pytest.mark.parametrize("victim", [0, 1])
def test_losing_one_of_two_processes_ends_the_other_and_they_resume(
    command, uninterrupted, tmp_path, victim
):
    processes = cluster(command)
    command.wait_for_checkpoint(processes[0], tmp_path / "w")
    processes[victim].kill()
    status, output = command.finish(processes[1 - victim])
    # Without its coordinator, JAX may abort the process before our message is printed.
    aborted = victim == 0 and status == -signal.SIGABRT
    assert aborted or (status == 1 and "Another process of the cluster stopped" in output), output
    if victim == 1:
        assert [command.finish(process)[0] for process in cluster(command)] == [0, 0]
        assert 0 < resumed_from(tmp_path / "w") < 40
        assert_same_result(tmp_path / "w", uninterrupted, rtol=1e-4)


def test_two_processes_share_a_fleets_logs_and_go_on_after_one_is_lost(command, tmp_path):
    (tmp_path / "logs").mkdir()
    for seed in range(12):
        record = fcjax.simulate_stack(300, seed, spacing_h=70)[0]
        log = pd.DataFrame({"Time (h)": record.time_h, "Voltage (V)": record.values})
        log.to_csv(tmp_path / f"logs/s{seed:02d}.csv", index=False)
    arguments = ("--config=fleet", "--config.data.path=logs", "--config.fleet.reports=none")
    cache = tmp_path / "w/cache.jsonl"

    def stored():
        texts = (json.loads(line)[1] for line in cache.read_text().splitlines())
        return [Reading.from_text(text).member.name for text in texts]

    processes = cluster(command, *arguments)
    command.wait_for_checkpoint(processes[0], tmp_path / "w", cache.name)
    processes[1].kill()
    status, output = command.finish(processes[0])
    assert status == 1 and "Another process of the cluster stopped" in output, output
    assert stored() == [f"s{seed:02d}" for seed in range(0, 12, 2)]  # the chief's half alone

    assert [command.finish(process)[0] for process in cluster(command, *arguments)] == [0, 0]
    assert stored()[6:] == [f"s{seed:02d}" for seed in (1, 5, 9, 3, 7, 11)]
    alone = fcjax.run(tmp_path / "logs", "fleet").tables["fleet"]
    together = pd.read_csv(tmp_path / "w/fleet.csv")
    assert together["q50_h"].tolist() == pytest.approx(alone["q50_h"].tolist(), rel=1e-3)


def test_a_cluster_stops_on_sigterm(command, tmp_path):
    processes = cluster(command)
    command.wait_for_checkpoint(processes[0], tmp_path / "w")
    for process in processes:
        process.terminate()
    assert 128 + signal.SIGTERM in [command.finish(process)[0] for process in processes]
    assert not (tmp_path / "w" / "summary.json").exists()
