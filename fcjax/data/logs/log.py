"""A log as it was read: what it holds, reduced to means for each step and load level."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.columns.channels import Channels
from fcjax.data.logs.settings import LogSettings
from fcjax.data.logs.sweeps.finder import CurrentSweeps
from fcjax.data.logs.time.spacing import Spacing


class Column(NamedTuple):
    name: str  # as in the header
    unit: str  # as in the file; "" where it gives none
    # time, voltage, current, density, power, cell, sensor, constant, empty, text or unused
    role: str


class Gap(NamedTuple):
    start_h: float
    end_h: float


class LoadLevel(NamedTuple):
    current: float  # in the log's `current_unit`
    hours: float


class Overview(NamedTuple):
    """A few thousand readings at most, for a plot. NaN breaks the line or marks no column."""

    time_h: Floats
    voltage: Floats  # V
    current: Floats  # in the log's `current_unit`


class Reduced(NamedTuple):
    """What is left of the readings. A row depends on no step after its own."""

    # By step, narrow band of current and time since the load step:
    # step, held (a class), hours, current, readings (the usable ones), and their mean target
    # (value) and voltage.
    holds: pd.DataFrame
    # By step and band of current: step, current, readings; and each channel's mean in `means`.
    bands: pd.DataFrame
    means: np.ndarray  # [bands, channels from VOLTAGE on]
    # Each stretch of one step in which the stack may have run: start_h, end_h, and its mean
    # `activity`, which is the current or else the voltage; its `lowest` and `last` voltage;
    # and the hour `meter` at its start.
    spans: pd.DataFrame
    # By step: step, loaded (readings), spikes, jitter (relative, from one current to the next).
    steps: pd.DataFrame
    pauses: pd.DataFrame  # as `spans`, for the readings with no load
    # As `holds`, for the spikes with which a band's readings in one step end.
    final_spikes: pd.DataFrame
    # By step, with or without load: step, rows, and the counts of `Repeats`.
    repeats: pd.DataFrame
    noise: np.ndarray  # [repeats, sensor channels]: see `noise_of_means`
    samples: pd.DataFrame  # a few readings of each step, as logged: see `Repeats.samples`
    # By step and wide band of current: step; the hours at that load, and their charge; and the
    # count (swings) and sum (swung) of the load's swings of that size.
    exposure: pd.DataFrame
    spacing: Spacing


@dataclass(frozen=True, eq=False)
class Log:
    name: str
    settings: LogSettings
    files: tuple[str, ...]  # in time order
    rows: int
    start_h: float
    end_h: float  # the first grid time that the log does not cover
    last_h: float  # the time of the last reading
    columns: tuple[Column, ...]
    notes: tuple[str, ...]
    gaps: tuple[Gap, ...]
    levels: tuple[LoadLevel, ...]  # the most used, by rising current
    overview: Overview
    without_numbers: frozenset[str]  # the columns in which no reading was a number
    channels: Channels
    reduced: Reduced
    late_h: pd.Series  # see `Reducer.late_h`
    closing_swings: Floats  # see `ExposureCounter`
    unread: tuple[str, ...]  # the files of the same type as its parts that could not be read
    simulated: bool = False
    axis: str = "h"  # what the clock counts: "h" or "cycles"
    sweeps: CurrentSweeps = field(default_factory=CurrentSweeps)  # for its polarisation curves
    began: np.datetime64 | None = None  # hour 0, where the log has dates
    checksums: pd.Series | None = None  # by hour, where it was read with bookmarks

    @property
    def step_h(self) -> float:
        """`data.step_h`, or else the step that suits the log's pace."""
        return self.reduced.spacing.step_h

    @property
    def units(self) -> dict[str, str]:
        return {column.name: column.unit for column in self.columns}

    @property
    def current_unit(self) -> str:
        """A; or A/cm² for a current density with no area; or "" for a log with no current."""
        return self.channels.current_unit
