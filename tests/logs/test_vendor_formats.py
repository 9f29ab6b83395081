"""Simulated readings, in the structure that each vendor's files have."""

import sys

import asammdf
import nptdms
import numpy as np
import pandas as pd
import pytest

from fcjax.errors import UserError
from fcjax.logs.formats import text_streams
from fcjax.logs.reading import read_log


def columns_of(frame):
    seconds = 3600 * (frame["Time (h)"] - frame["Time (h)"].iloc[0])
    return seconds.to_numpy(), frame["Utot (V)"].to_numpy(), frame["I (A)"].to_numpy()


def gamry(frame, started="5/13/2024 9:00:00", curves=1):
    day, clock = started.split()
    lines = ["EXPLAIN", "TAG\tCHRONOP", f"DATE\tLABEL\t{day}\tDate", f"TIME\tLABEL\t{clock}\tTime"]
    lines += ["NOTES\tNOTES\t1\t&Notes...", "\t1\t2\t3", "OCVCURVE\tTABLE\t1400"]
    lines += ["\tPt\tT\tVf\tVm\tOver", "\t#\ts\tV vs. Ref.\tV\tbits"]
    lines += [f"\t{n}\t{n / 4}\t4.9E+000\t4.9E+000\t..." for n in range(1400)]
    rows = [
        f"\t{n}\t{t}\t{v:.5E}\t{-i:.5E}\t0.0\t{v / 2:.5E}\t....."
        for n, (t, v, i) in enumerate(zip(*columns_of(frame), strict=True))
    ]
    for number, some in enumerate(np.array_split(rows, curves), 1):
        lines += [f"CURVE{number}\tTABLE", "\tPt\tT\tVf\tIm\tVu\tSig\tOver"]
        lines += ["\t#\ts\tV vs. Ref.\tA\tV\tV\tbits", *some]
    return "\r\n".join([*lines, "EXPERIMENTABORTED\tTOGGLE\tT\tExperiment Aborted", ""])


def biologic(frame, started="05/13/2024 09:00:00.000"):
    notes = ["Modulo Bat", f"Acquisition started on : {started}", "Ns      0      1", ""]
    notes += [f"Loop {n} from point number {n} to {n + 1}" for n in range(1200)]
    lines = ["EC-Lab ASCII FILE", f"Nb header lines : {len(notes) + 3}   ", *notes]
    lines += ["mode\ttime/s\tcontrol/mA\t<Ewe>/V\tEwe-Ece/V\t<I>/mA\tTemperature/°C\t"]
    lines += [
        f"1\t{t:.9E}\t5,0E+004\t{v:.7E}\t{v + 1:.7E}\t{1e3 * i:.7E}\t25".replace(".", ",")
        for t, v, i in zip(*columns_of(frame), strict=True)
    ]
    return "\n".join([*lines, ""]).encode("cp1252")


def labview(frame, x_columns="One", segments=1, separator="\t", restart=False):
    lines = ["LabVIEW Measurement\t", "Writer_Version\t2", "Separator\tTab"]
    lines[-1] = lines[-1] if separator == "\t" else "Separator\tComma"
    lines += [f"X_Columns\t{x_columns}", "Date\t2024/05/13", "***End_of_Header***\t", "\t"]
    between = "\t" * (x_columns == "Multi")
    for rows in np.array_split(np.stack(columns_of(frame), axis=1), segments):
        start = pd.Timestamp("2024-05-13 09:00") + pd.Timedelta(seconds=rows[0, 0])
        rows[:, 0] -= rows[0, 0] * restart
        tags = {"Samples": len(rows), "Date": f"{start:%Y/%m/%d}", "X_Dimension": "Time"}
        tags |= {
            "Time": f"{start:%H:%M:%S}.1000000000000000001",
            "X0": rows[0, 0],
            "Delta_X": 900.0,
        }
        lines += ["Channels\t2\t", *(f"{tag}\t{x}\t{between}{x}\t" for tag, x in tags.items())]
        lines += [f"Y_Unit_Label\tVolts\t{between}Amps\t", "***End_of_Header***\t\t"]
        lines += [f"X_Value\tUntitled\t{'X_Value' if between else ''}{between}Untitled 1\tComment"]
        for t, v, i in rows:
            x = "" if x_columns == "No" else t
            lines += [f"{x}\t{v}\t{t if between else ''}{between}{i}"]
        lines[-1] += "\tpurged at 3.5 V"
        lines += ["\t"]
    return "\n".join([*lines, ""]).replace("\t", separator)


@pytest.mark.parametrize("block", [500, 8_000_000])
def test_gamry(frame, save, assert_reads, monkeypatch, block):
    monkeypatch.setattr(text_streams, "BLOCK_CHARACTERS", block)
    assert_reads(save(gamry(frame, curves=3), "renamed.txt"), frame)
    assert_reads(save(gamry(frame).replace(".", ","), "hold.DTA"), frame)


def test_biologic(frame, save, assert_reads, monkeypatch):
    assert_reads(save(biologic(frame), "hold.mpt"), frame)
    monkeypatch.setattr(text_streams, "BLOCK_CHARACTERS", 3000)
    assert_reads(save(biologic(frame), "hold.mpt"), frame)


@pytest.mark.parametrize(("write", "suffix"), [(gamry, "DTA"), (biologic, "mpt")])
def test_an_instruments_files_are_placed_by_their_starts(
    frame, save, tmp_path, assert_reads, write, suffix
):
    save(write(frame[:40], "5/13/2024 09:00:00"), f"warm.{suffix}")
    save(write(frame[64:], "5/14/2024 01:00:00"), f"hold.{suffix}")
    assert len(assert_reads(tmp_path, frame.drop(index=range(40, 64))).gaps) == 1


@pytest.mark.parametrize("x_columns", ["One", "Multi", "No"])
@pytest.mark.parametrize(
    "options", [{}, {"separator": ","}, {"segments": 4}, {"segments": 4, "restart": True}]
)
def test_labview(frame, save, assert_reads, x_columns, options):
    assert_reads(save(labview(frame, x_columns, **options), "bench.lvm"), frame)


def test_labview_with_decimal_commas(frame, save, assert_reads):
    assert_reads(save(labview(frame, "No", 2).replace(".", ","), "bench.lvm"), frame)


def write_tdms(path, groups):
    with nptdms.TdmsWriter(path) as writer:
        writer.write_segment(
            [
                nptdms.ChannelObject(group, name, values, properties)
                for group, channels in groups.items()
                for name, (values, properties) in channels.items()
            ]
        )
    return path


def test_tdms(cycled, tmp_path, assert_reads):
    seconds, volts, amperes = columns_of(cycled.round({"I (A)": 0}))
    start = np.datetime64("2024-05-13T09:00")
    stamps = start + seconds.astype("timedelta64[s]")

    def wave(unit, step_s=900.0, **more):
        return {"unit_string": unit, "wf_increment": step_s, "wf_start_offset": 0.0, **more}

    def plain(name, times, rows=slice(None)):
        channels = {name: times, "U (mV)": 1e3 * volts, "I (A)": amperes}
        return {name: (values[rows], {}) for name, values in channels.items()}

    for groups in (
        {"Untitled": {"Dev1/ai0": (volts, wave("Volts")), "Dev1/ai1": (amperes, wave("Amps"))}},
        {
            "Stack": {"Voltage": (volts, wave("V", wf_start_time=start))},
            "Blower": {"Voltage": (0 * volts + 24, wave("V", wf_start_time=start))},
            "Load": {"Current": (amperes[::4], wave("A", 3600.0, wf_start_time=start))},
        },
        {"Data": plain("Stamp", stamps), "About": {"Cells": (np.array([5]), {})}},
        {"Data": plain("Time (min)", seconds / 60)},
        {"B": plain("t", stamps, slice(60, None)), "A": plain("t", stamps, slice(60))},
    ):
        assert_reads(write_tdms(tmp_path / "bench.tdms", groups), cycled.round({"I (A)": 0}))


@pytest.mark.parametrize(("version", "suffix"), [("4.10", "mf4"), ("3.30", "mdf")])
def test_mdf(cycled, tmp_path, assert_reads, version, suffix):
    seconds, volts, amperes = columns_of(cycled.round({"I (A)": 0}))
    counts = np.round(volts * 1e4).astype(np.uint16)
    with asammdf.MDF(version=version) as file:
        file.append([asammdf.Signal(amperes[::4], seconds[::4] + 0.02, "A", "FC_Current")])
        file.append(
            [
                asammdf.Signal(counts, seconds, "V", "FC_Voltage", conversion={"a": 1e-4, "b": 0}),
                asammdf.Signal(0 * volts + 400, seconds, "V", "HV_BattVoltage"),
            ]
        )
        file.save(tmp_path / f"drive.{suffix}")
    assert_reads(tmp_path, cycled.round({"I (A)": 0}))


@pytest.mark.parametrize(
    ("start", "library", "extra"), [(b"TDSm", "nptdms", "tdms"), (b"MDF     ", "asammdf", "mdf")]
)
def test_a_damaged_file_or_a_missing_library_is_a_message(save, monkeypatch, start, library, extra):
    path = save(start + bytes(range(200)), "log.dat")
    with pytest.raises(UserError, match=r"log\.dat"):
        read_log(path)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(UserError, match=rf"fcjax\[{extra}\]"):
        read_log(path)
