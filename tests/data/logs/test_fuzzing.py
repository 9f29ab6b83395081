"""A damaged file gives a record or a UserError, and nothing else."""

import contextlib
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from fcjax.data.health.derive import to_record
from fcjax.data.health.description import describe
from fcjax.data.logs.reading import read_log
from fcjax.errors import UserError

pytestmark = pytest.mark.filterwarnings("error")

JUNK = [b"", b"\n", b"\r", b",", b";", b'"', b"\x00", b"\xff\xfe", b"-", b"e308", b"1e-320", b":"]
JUNK += [b"9" * 30, b"nan", b"Time (h),Utot (V)\n", b" ", b"\t", "٣²".encode(), b"/", b"0"]
edits = st.lists(
    st.tuples(
        st.integers(0, 60) | st.integers(0, 10**6),
        st.sampled_from([0, 1, 3, 40, 10**6]),
        st.sampled_from(JUNK) | st.binary(max_size=6),
    ),
    min_size=1,
    max_size=6,
)


@pytest.fixture(scope="module")
def originals(simulated):
    frame = simulated(hours=6)
    stamps = pd.Timestamp("2024-10-26 22:00") + pd.to_timedelta(frame["Time (h)"], unit="h")
    dated = frame.assign(**{"Time (h)": stamps.dt.strftime("%d/%m/%Y %H:%M")})
    workbook = io.BytesIO()
    frame.to_excel(workbook, index=False)
    return {
        "plain.csv": frame.to_csv(index=False).encode(),
        "dated.csv": dated.to_csv(index=False, sep=";", decimal=",").encode("cp1252"),
        "wide.txt": frame.to_csv(index=False, sep="\t").encode("utf-16"),
        "spaced.txt": frame.to_string(index=False).encode(),
        "packed.csv.gz": gzip.compress(frame.to_csv(index=False).encode(), mtime=0),
        "book.xlsx": workbook.getvalue(),
        "table.parquet": frame.to_parquet(),
    }


def read_or_refuse(source):
    with contextlib.suppress(UserError):
        log = read_log(source)
        record = to_record(log)
        assert describe(log, record)
        assert np.isfinite(record.values).any()
        assert (np.diff(record.time_h) > 0).all()


@settings(max_examples=400)
@given(data=st.data(), edits=edits)
def test_damaged_bytes(originals, tmp_path_factory, data, edits):
    name = data.draw(st.sampled_from(sorted(originals)))
    raw = originals[name]
    for position, length, junk in edits:
        position %= len(raw) + 1
        raw = raw[:position] + junk + raw[position + length :]
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(raw)
    read_or_refuse(path)


numbers = st.sampled_from([0.0, 1.0, 2.0, 3.3, 70.0, np.nan]) | st.floats()


@settings(max_examples=150)
@given(rows=st.lists(st.tuples(numbers, numbers, numbers), max_size=14), width=st.integers(2, 3))
def test_any_numbers(rows, width):
    read_or_refuse(pd.DataFrame(rows, columns=["Time (h)", "U (V)", "I (A)"]).iloc[:, :width])


def test_names_built_to_stall_a_pattern(frame, save):
    odd = frame.assign(**{"cv" * 90: 1.0, "_" * 100_000 + "x": 2.0})
    assert read_log(save(odd)).rows == len(frame)


@pytest.mark.parametrize(
    ("content", "limit"),
    [("1" * 3_000_000, "characters"), ("a," * 6000 + "\n" + "1," * 6000, "columns")],
    ids=["line", "columns"],
)
def test_input_past_a_limit_is_refused(save, content, limit):
    with pytest.raises(UserError, match=limit):
        read_log(save(content))
