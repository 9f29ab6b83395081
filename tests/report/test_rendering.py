"""A helper process renders a figure as this one would."""

import subprocess

import numpy as np
import pandas as pd
import pytest

import fcjax
from fcjax.report import rendering, style
from fcjax.report.content import Plot
from fcjax.report.page import begin_drawing, draw


@pytest.fixture
def plots():
    log = pd.DataFrame(
        {
            "Timestamp": pd.date_range("2025-03-01", periods=200, freq="h"),
            "Voltage (V)": np.random.default_rng(0).normal(3.3, 0.001, 200),
        }
    )
    record = fcjax.read_record(log)

    def dated(canvas):
        (axes := canvas.subplots()).plot(record.time_h, record.values, label="Measured")
        style.time_axis(axes, record)
        style.legend_below(canvas)

    return [Plot("dated", "", dated, simulated=True)]


def test_the_helper_gives_the_same_images(plots):
    with rendering.helper_process():
        handed = rendering._helpers[-1](plots[0].figure()).result()
    assert "Mar" in handed[0]
    assert draw(plots) == {"dated": handed}


def test_a_helper_that_dies_loses_no_image(plots, monkeypatch):
    start, started = subprocess.Popen, []
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1]
    )
    with rendering.helper_process():
        begun = begin_drawing(plots)
        started[0].kill()
        images = draw(plots, begun)
    assert images == draw(plots)
