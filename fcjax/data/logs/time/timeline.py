"""Joins the readings of all parts into one strictly rising time series."""

from collections.abc import Iterable, Iterator

import numpy as np

from fcjax.data.logs.columns.channels import CURRENT, TARGET, TIME, VOLTAGE
from fcjax.data.logs.tally import Tally
from fcjax.data.logs.time.clock import Clock, wild_stamps
from fcjax.data.record import Floats
from fcjax.errors import UserError

_SAME_TIME_H = 1e-8
_HELD_ROWS = 256  # a late row finds its place among this many
_SAMPLE_ROWS = 4000
_MAX_DISAGREEMENT = 0.003


class Timeline:
    def __init__(self, kind: str, tally: Tally) -> None:
        self._clock, self._tally = Clock(kind, tally), tally
        self._held: Floats | None = None
        self._latest_h = -np.inf
        self._passed, self._stride = 0, 1
        self._overlap = _Overlap("", False)
        # Every so many readings, in the first channels: for a plot, and to check overlaps against.
        self.sample = np.empty((max(TARGET, VOLTAGE, CURRENT) + 1, 0))

    def add_part(self, label: str, blocks: Iterable[Floats]) -> Iterator[Floats]:
        new_part = True
        for block in blocks:
            wild = wild_stamps(block[TIME])
            self._tally.rows["wild"] += int(wild.sum())
            block = block[:, ~wild] if wild.any() else block
            if not block.size:
                continue
            for stretch, leapt in self._clock.stretches(block, label, new_part):
                if leapt:
                    yield from self.flush()
                    self._overlap = _Overlap(label, new_part, self._latest_h)
                new_part = False
                yield from self._add(stretch)

    def flush(self) -> Iterator[Floats]:
        self._overlap.check()
        if self._held is not None:
            held, self._held = self._held, None
            yield from self._pass_on(held)

    def _add(self, readings: Floats) -> Iterator[Floats]:
        behind = self._overlap.compare(readings, self.sample)
        self._tally.rows["overlap"] += int(behind.sum())
        readings = readings[:, ~behind] if behind.any() else readings
        if self._held is not None:
            readings = np.concatenate([self._held, readings], axis=1)
        if backward := int((np.diff(readings[TIME]) < 0).sum()):
            self._tally.rows["backward"] += backward
            readings = readings[:, np.argsort(readings[TIME], kind="stable")]
        self._held = readings[:, -_HELD_ROWS:].copy()
        yield from self._pass_on(readings[:, :-_HELD_ROWS])

    def _pass_on(self, readings: Floats) -> Iterator[Floats]:
        time_h = readings[TIME]
        new = np.diff(np.maximum(time_h, self._latest_h), prepend=self._latest_h) > _SAME_TIME_H
        self._tally.rows["repeated"] += int((~new).sum())
        readings = readings if new.all() else readings[:, new]
        if readings.size:
            self._latest_h = readings[TIME, -1]
            self._keep_sample(readings)
            yield readings

    def _keep_sample(self, readings: Floats) -> None:
        chosen = readings[: len(self.sample), -self._passed % self._stride :: self._stride]
        self.sample = np.concatenate([self.sample, chosen], axis=1)
        self._passed += readings.shape[1]
        while self.sample.shape[1] > _SAMPLE_ROWS:
            self.sample, self._stride = self.sample[:, ::2], 2 * self._stride


class _Overlap:
    """Checks that a stretch which covers earlier times repeats them, and is not another test."""

    def __init__(self, label: str, is_part: bool, until_h: float = -np.inf) -> None:
        self._label, self._is_part, self._until_h = label, is_part, until_h
        self._rows = self._behind = self._unseen = 0
        self._differences: list[float] = []

    def compare(self, readings: Floats, sample: Floats) -> np.ndarray:
        """Marks the readings whose times were covered already."""
        behind = readings[TIME] <= self._until_h + _SAME_TIME_H
        self._rows += len(behind)
        self._behind += int(behind.sum())
        if behind.any():
            time_h, values = readings[TIME, behind], readings[TARGET, behind]
            self._unseen += int((time_h < sample[TIME, 0] - _SAME_TIME_H).sum())
            seen = sample[:, (sample[TIME] >= time_h.min()) & (sample[TIME] <= time_h.max())]
            seen = seen[:, np.abs(seen[TARGET]) > 0]
            ratios = np.interp(seen[TIME], time_h, values) / seen[TARGET]
            self._differences += np.abs(ratios[np.isfinite(ratios)] - 1).tolist()
        return behind

    def check(self) -> None:
        differs = len(self._differences) >= 5 and np.median(self._differences) > _MAX_DISAGREEMENT
        if self._is_part and differs and 2 * self._behind > self._rows:
            raise UserError(
                f"{self._label} covers the same times as the files before it, but with other "
                "readings. Narrow data.path to one test's files with a glob, or set data.sheet."
            )
        if not self._is_part and (differs or self._unseen > 10):
            raise UserError(
                f"The time in {self._label} goes back, and {self._behind:,} rows then differ from "
                "those before. Sort the rows by time, split the file, or name another data.time."
            )
