"""A checksum of each hour's readings, whichever files, format and blocks they came in."""

import numpy as np
import pandas as pd

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.columns.channels import TIME
from fcjax.data.logs.reduce.bands import run_starts


class Checksums:
    def __init__(self) -> None:
        self._hours, self._sums = np.empty(0, np.int64), np.empty(0, np.int64)

    def add(self, readings: Floats) -> None:
        hour = np.floor(readings[TIME]).astype(np.int64)
        rounded = readings.astype(np.float32)  # two exports may differ in their last bits
        rounded[np.isnan(rounded)] = 0  # so a column that only later files have changes nothing
        starts, by_row = run_starts(hour), rounded.view(np.uint32).sum(0, np.uint32)
        self._hours = np.append(self._hours, hour[starts])
        self._sums = np.append(self._sums, np.add.reduceat(by_row, starts, dtype=np.int64))

    def by_hour(self) -> pd.Series:
        return pd.Series(self._sums).groupby(self._hours).sum()
