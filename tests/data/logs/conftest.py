import numpy as np
import pandas as pd
import pytest

from fcjax.data.logs.reading import read_log
from fcjax.data.logs.settings import LogSettings


def make_frame(hours=30.0, interval_h=0.25, seed=0, start_h=0.0):
    """A simulated 5-cell stack at 70 A, rounded as a bench would log it."""
    rng = np.random.default_rng(seed)
    time_h = start_h + np.arange(round(hours / interval_h)) * interval_h
    noise = rng.standard_normal((3, len(time_h)))
    return pd.DataFrame(
        {
            "Time (h)": time_h,
            "Utot (V)": (3.3 - 5e-4 * time_h + 0.002 * noise[0]).round(4),
            "I (A)": (70 + 0.05 * noise[1]).round(3),
            "T (°C)": (55 + noise[2]).round(2),
        }
    )


def assert_same_record(found, expected):
    np.testing.assert_allclose(found.time_h, expected.time_h)
    np.testing.assert_allclose(found.values, expected.values, rtol=1e-9)
    np.testing.assert_allclose(found.load_h, expected.load_h, atol=1e-5)
    assert found.reference_current == expected.reference_current
    assert len(found.sensors) == len(expected.sensors)


def assert_reads_as(source, frame, **settings):
    """The readings of `source` are the time, voltage and current of a frame from make_frame."""
    log = read_log(source, LogSettings(**settings))
    time_h, volts, amperes = (column[~np.isnan(log.overview.voltage)] for column in log.overview)
    np.testing.assert_allclose(time_h, frame["Time (h)"], atol=1e-5)
    np.testing.assert_allclose(volts, frame["Utot (V)"], rtol=1e-6)
    np.testing.assert_allclose(amperes, frame.get("I (A)", np.nan), rtol=1e-6)
    return log


@pytest.fixture(scope="session")
def assert_reads():
    return assert_reads_as


@pytest.fixture(scope="session")
def simulated():
    return make_frame


@pytest.fixture(scope="session")
def assert_same():
    return assert_same_record


@pytest.fixture
def frame():
    return make_frame()


@pytest.fixture
def cycled():
    """The same stack, with every second hour at 20 A and so at a higher voltage."""
    frame = make_frame()
    low = frame["Time (h)"] % 2 >= 1
    return frame.assign(
        **{"I (A)": frame["I (A)"] - 50 * low, "Utot (V)": frame["Utot (V)"] + 0.6 * low}
    )


@pytest.fixture
def save(tmp_path):
    """Writes a DataFrame as CSV, or text as it is, and returns the path."""

    def write(content, name="log.csv", **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pd.DataFrame):
            content.to_csv(path, index=False, **options)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
