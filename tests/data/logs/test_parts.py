import numpy as np
import pandas as pd
import pytest

from fcjax.data.health.derive import read_record, to_record
from fcjax.data.logs.reading import read_log
from fcjax.errors import UserError


def test_parts_join_in_time_order_without_their_overlap(frame, save, tmp_path, assert_same):
    for name, rows in {"c.csv": frame[:50], "a.csv": frame[40:90], "b.csv": frame[89:]}.items():
        save(rows, name)
    log = read_log(tmp_path)
    assert_same(to_record(log), read_record(frame))
    assert [file[-5:] for file in log.files] == ["c.csv", "a.csv", "b.csv"]
    assert any("overlap: 11" in note for note in log.notes)


def test_clocks_that_restart_chain_in_natural_order(frame, save, tmp_path, assert_same):
    for number, start in enumerate(range(0, 120, 10), 1):
        part = frame[start : start + 10].copy()
        part["Time (h)"] -= part["Time (h)"].iloc[0]
        save(part, f"run_part{number}.csv")
    assert_same(read_record(tmp_path), read_record(frame))
    assert read_log(tmp_path / "run_*.csv").name == "run"


@pytest.mark.parametrize("day", ["2025-03-0{}", "2025030{}", "0{}.03.2025"])
def test_files_named_by_date_alone_take_their_folder_s_name(frame, save, tmp_path, day):
    save(frame[:60], day.format(1) + ".csv")
    save(frame[60:], day.format(2) + ".csv")
    assert read_log(tmp_path).name == tmp_path.name


def test_a_copy_is_not_a_sequel(frame, save, tmp_path, assert_same):
    save(frame[:70], "log.csv")
    save(frame, "log (2).csv")
    frame.to_excel(tmp_path / "log.xlsx", index=False)
    assert_same(read_record(tmp_path), read_record(frame))


def test_parts_may_differ_in_columns_and_units(frame, save, tmp_path):
    later = frame[60:].rename(columns={"Utot (V)": "Stack voltage [mV]", "T (°C)": "T (ｰC)"})
    later["Stack voltage [mV]"] *= 1e3
    save(frame[:60].assign(Flow=np.arange(60.0)), "part1.csv", encoding="cp1252")
    save(later[later.columns[::-1]], "part2.csv", sep=";", decimal=",")
    record, expected = read_record(tmp_path), read_record(frame)
    np.testing.assert_allclose(record.values, expected.values)
    np.testing.assert_allclose(record.sensors["T (°C)"], expected.sensors["T (°C)"])
    assert np.isnan(record.sensors["Flow"]).tolist() == [False] * 15 + [True] * 15


def test_daily_files_settle_the_order_of_their_dates(simulated, save, tmp_path, assert_same):
    frame = simulated(hours=96)
    stamps = pd.Timestamp("2024-01-30") + pd.to_timedelta(frame["Time (h)"], unit="h")
    dated = frame.drop(columns="Time (h)").assign(Date=stamps.dt.strftime("%d/%m/%Y %H:%M"))
    for day, rows in dated.groupby(stamps.dt.day):
        save(rows, f"{day}.csv")
    assert_same(read_record(tmp_path), read_record(frame))


def test_stray_files_and_workdirs_are_not_read(frame, simulated, save, tmp_path, assert_same):
    save(frame, "bench [2]/log.csv")
    save("Stack 7, tested in May.\nAsk the lab, room 12.\n", "bench [2]/README.txt")
    save("I (A),U (V)\n0,4.9\n10,4.0\n", "bench [2]/polarisation.csv")
    save(b"\x00\x05lock", "bench [2]/~$log.xlsx")
    save(b"\x00\x05fork", "bench [2]/._log.csv")
    save("", "bench [2]/next.csv")
    save("{}", "bench [2]/out/fcjax-run.json")
    for name in ("out/forecast.csv", "out/model/more.csv"):
        save(simulated(start_h=30), f"bench [2]/{name}")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for source in (tmp_path, tmp_path / "bench [2]", tmp_path / "bench [2]/**/*.csv"):
        log = read_log(source)
        assert_same(to_record(log), read_record(frame))
        assert any(note.startswith("Not read") and "polarisation" in note for note in log.notes)
    for workdir in ("bench [2]/out", "bench [2]/out/*.csv"):
        with pytest.raises(UserError, match="workdir"):
            read_log(tmp_path / workdir)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.*")}


def test_logs_in_a_folder_that_was_once_a_workdir_are_read(frame, save, tmp_path, assert_same):
    save(frame[:60], "april/log.csv")
    save(frame[60:], "may/log.csv")
    save('{"outputs": ["curves.csv"]}', "may/fcjax-run.json")
    for name in ("curves.csv", "forecast.csv", "model/more.csv"):
        save(frame.assign(**{"Utot (V)": 0.5}), f"may/{name}")
    for source in (tmp_path, tmp_path / "**/*.csv"):
        assert_same(read_record(source), read_record(frame))
    assert read_log(tmp_path / "may").rows == 60


def test_files_that_start_at_zero_follow_the_dates_in_their_names(
    frame, save, tmp_path, assert_reads
):
    for folder, form in {
        "a": "%d.%m.%Y",
        "b": "%m-%d-%Y_%H%M",
        "c": "%d%m%Y",
        "d": "%d-%b-%y",
    }.items():
        for start, day in zip((0, 40, 80), ("2023-12-30", "2024-01-02", "2024-02-01"), strict=True):
            part = frame[start : start + 40].assign(**{"Time (h)": frame["Time (h)"][:40].values})
            save(part, f"{folder}/bench {pd.Timestamp(day):{form}}.csv")
        assert_reads(tmp_path / folder, frame)


@pytest.mark.parametrize("later", ["%m/%d/%Y %H:%M", "%d.%m.%y %H:%M", "%Y-%m-%d %H:%M"])
def test_each_part_has_its_own_order_of_dates(simulated, save, tmp_path, assert_reads, later):
    frame = simulated(hours=144, interval_h=1.0)
    stamps = pd.Timestamp("2024-03-04") + pd.to_timedelta(frame["Time (h)"], unit="h")
    for name, rows, form in (("a", slice(72), "%d/%m/%Y %H:%M"), ("b", slice(72, None), later)):
        save(frame.assign(**{"Time (h)": stamps.dt.strftime(form)})[rows], f"{name}.csv")
    assert_reads(tmp_path, frame)


def test_a_workbook_is_read_without_its_summaries(frame, tmp_path, assert_reads):
    with pd.ExcelWriter(tmp_path / "test.xlsx") as book:
        frame[::24].to_excel(book, sheet_name="Overview", index=False)
        frame.to_excel(book, sheet_name="Raw", index=False)
        daily = pd.DataFrame({"Time": [1, 2], "Mean (V)": 3.3, "Last (V)": 3.2})
        daily.to_excel(book, sheet_name="Days", index=False)
    log = assert_reads(tmp_path / "test.xlsx", frame)
    assert sum(note.startswith("Not read") for note in log.notes) == 2
    assert_reads(tmp_path / "test.xlsx", frame, voltage="Utot", time="Time (h)")


def test_two_stacks_in_one_folder_are_refused(simulated, save, tmp_path):
    save(simulated(seed=1), "named/FC1_part1.csv")
    save(simulated(seed=2), "named/FC2_part1.csv")
    with pytest.raises(UserError, match="different stacks"):
        read_log(tmp_path / "named")
    save(simulated(start_h=50), "timed/left.csv")
    save(simulated(start_h=50).assign(**{"Utot (V)": 3.1}), "timed/right.csv")
    with pytest.raises(UserError, match="other readings"):
        read_log(tmp_path / "timed")


def test_a_summary_beside_its_log_is_not_chained(frame, save, tmp_path):
    save(frame, "raw.csv")
    save(frame.groupby(frame["Time (h)"] // 1).first(), "hourly.csv")
    with pytest.raises(UserError, match="logging rate"):
        read_log(tmp_path)


def test_a_part_with_no_header_is_not_passed_over(frame, save, tmp_path):
    save(frame[:60], "part1.csv")
    save(frame[60:], "part2.csv", header=False)
    with pytest.raises(UserError, match=r"part2\.csv has no header"):
        read_log(tmp_path)


def test_a_part_with_an_unknown_name_for_its_voltage_is_not_passed_over(frame, save, tmp_path):
    save(frame[:60], "part1.csv")
    save(frame[60:].rename(columns={"Utot (V)": "Channel A7"}), "part2.csv")
    with pytest.raises(UserError, match=r"part2\.csv has no column"):
        read_log(tmp_path)


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(UserError, match=r"data\.path.*nowhere"):
        read_log(tmp_path / "nowhere.csv")


def test_numbered_files_that_run_on_are_one_stack(frame, save, tmp_path, assert_same):
    save(frame[:60], "stack_1.csv")
    save(frame[60:], "stack_2.csv")
    assert_same(read_record(tmp_path), read_record(frame))
