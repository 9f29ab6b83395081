"""Checks that the parts of a log are one test: level and scale carry on from one to the next."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.columns.channels import CURRENT, TARGET, TIME, VOLTAGE
from fcjax.data.logs.columns.physics import MIN_STACK_VOLTS, level
from fcjax.data.logs.columns.stacks import ONE_STACK, SeveralStacksError
from fcjax.data.logs.grammar.labels import are_counted, are_sequels, name_other_stacks, remedy_for
from fcjax.errors import UserError

_CHANNELS = max(TIME, TARGET, VOLTAGE, CURRENT) + 1
_FIRST_ROWS = 30
_STRETCH_ROWS = 600
_EDGE_SHARE, _MIN_EDGE_ROWS = 0.05, 6
_MIN_TEST_H = 20.0  # shorter stretches of one length are the steps of a protocol

_MIN_ROWS = 5
_MAX_LEVEL_RATIO = 1.4  # ageing, a failed cell or a cold start move a stack by less


class EvenSample:
    """Every so many readings of a stream, in the first channels: `most` of them at the most."""

    def __init__(self, most: int) -> None:
        self.rows = np.empty((_CHANNELS, 0))
        self._most, self._seen, self._stride = most, 0, 1

    def add(self, readings: Floats) -> None:
        chosen = readings[:_CHANNELS, -self._seen % self._stride :: self._stride]
        self.rows, self._seen = np.hstack([self.rows, chosen]), self._seen + readings.shape[1]
        while self.rows.shape[1] > self._most:
            self.rows, self._stride = self.rows[:, ::2].copy(), 2 * self._stride


class Stretch(EvenSample):
    """A sample of a part, or of the rows from a restart of its clock on."""

    def __init__(self, label: str, restarted: bool) -> None:
        super().__init__(_STRETCH_ROWS)
        self.label, self.restarted, self.first_values = label, restarted, np.empty(0)

    def add(self, readings: Floats) -> None:
        super().add(readings)
        lacking = _FIRST_ROWS - len(self.first_values)
        self.first_values = np.append(self.first_values, readings[TARGET, :lacking])

    @property
    def hours(self) -> float:
        return float(np.ptp(self.rows[TIME]))


def check_sequels(stretches: list[Stretch]) -> None:
    """Refuses stretches whose names and levels do not show one stack running on past a restart."""
    counted, stepping = 0, []
    for earlier, later in pairwise(stretches):
        names = earlier.label, later.label
        other_stacks = name_other_stacks(*names)
        if not (later.restarted or other_stacks) or are_sequels(*names):
            continue
        if names[0] != names[1] and _is_copy(earlier.first_values, later.first_values):
            raise SeveralStacksError(
                f"{names[1]} begins as a rounded copy of {names[0]}. {remedy_for(*names)}"
            )
        if other_stacks or not are_counted(*names):
            _check_only_sequel(earlier, later, stretches)
            continue
        counted += 1
        lengths = earlier.hours, later.hours
        if min(lengths) > max(_MIN_TEST_H, 0.98 * max(lengths)) and _level_step(earlier, later):
            stepping.append((earlier, later))
    # Among files that each cover the same hours, a step now and then is a recovery.
    if 2 * len(stepping) > counted:
        raise _level_step_error(*stepping[0])


def _check_only_sequel(earlier: Stretch, later: Stretch, stretches: list[Stretch]) -> None:
    """Refuses `later` unless its level continues `earlier`, and no other order fits as well."""
    if _level_step(earlier, later):
        raise _level_step_error(earlier, later)
    starts = {stretch.label: stretch for stretch in reversed(stretches)}
    rivals = [start for label, start in starts.items() if label not in (earlier.label, later.label)]
    fit_too = [
        not _level_step(later, starts[earlier.label]),
        *(not _level_step(earlier, s) for s in rivals),
    ]
    if later.restarted and any(fit_too):
        raise SeveralStacksError(
            f"{earlier.label} and {later.label} both start at zero, and neither their names nor "
            f"their levels show that one follows the other. {_remedies(earlier, later)}"
        )


def _level_step_error(earlier: Stretch, later: Stretch) -> SeveralStacksError:
    what = f"{later.label} does not take up where {earlier.label} ends"
    if earlier.label == later.label:
        what = f"The clock in {later.label} runs through the same hours twice"
    before, after = _level_step(earlier, later) or (np.nan, np.nan)
    return SeveralStacksError(
        f"{what}: the level steps from {before:.4g} to {after:.4g}, as it would between two "
        f"stacks. {_remedies(earlier, later)}"
    )


def _remedies(earlier: Stretch, later: Stretch) -> str:
    in_order = " Parts that start at zero then join in the order of their names."
    remedy = remedy_for(earlier.label, later.label)
    return f"{remedy} {ONE_STACK}{in_order if earlier.label != later.label else ''}"


def _level_step(earlier: Stretch, later: Stretch) -> tuple[float, float] | None:
    """The levels on either side at one current, if they differ by more than either wanders."""
    amperes, edges = level(earlier.rows[CURRENT]), []
    for rows in (earlier.rows[:, ::-1], later.rows):
        alike = np.abs(rows[CURRENT] - amperes) < 0.02 * amperes if amperes else True
        values = rows[TARGET, alike & (np.abs(rows[TARGET]) > 0)]
        edges.append(values[: max(_MIN_EDGE_ROWS, int(_EDGE_SHARE * len(values)))])
    if min(map(len, edges)) < 2:
        return None
    first, second = (float(np.median(values)) for values in edges)
    scatter = 1.5 * np.median(np.abs([*(edges[0] - first), *(edges[1] - second)]))
    return (first, second) if abs(second - first) > max(5 * scatter, 2e-3 * abs(first)) else None


def _is_copy(first: Floats, second: Floats) -> bool:
    """Whether one's values are the other's, to fewer decimals."""
    rows = min(len(first), len(second))
    pair = first[:rows].round(9), second[:rows].round(9)
    if rows < 10 or min(len(np.unique(values)) for values in pair) < 3:
        return False
    last_digit = max(np.diff(np.unique(values)).min() for values in pair)
    return bool(np.abs(pair[0] - pair[1]).max() <= 0.51 * last_digit)


class _OperatingPoint(NamedTuple):
    label: str
    amperes: float  # 0 with no current
    volts: Floats  # at about that current

    @property
    def level(self) -> float:
        known = self.volts[np.isfinite(self.volts)]
        return float(np.median(known)) if len(known) else 0.0


def check_parts_share_a_scale(stretches: list[Stretch], one_stack: bool) -> None:
    """Refuses parts whose voltages differ in unit, sign or, unless `one_stack`, count of cells.

    A part on another scale would otherwise be dropped later, as implausible.
    """
    if len({stretch.label for stretch in stretches}) < 2:
        return
    usuals = list(map(_operating_point, stretches))
    peak = max(usual.amperes for usual in usuals)
    running = [u for u in usuals if len(u.volts) >= _MIN_ROWS]
    for first, second in pairwise(running):
        if first.label != second.label and _differ_in_scale(first, second, peak, one_stack):
            at = [f" at {usual.amperes:.4g} A" if peak else "" for usual in (first, second)]
            raise UserError(
                f"{first.label} reads {first.level:.4g} V{at[0]}, but {second.label} reads "
                f"{second.level:.4g} V{at[1]}, so they are not one stack on one scale. Give each "
                f"header its units, or read them apart. {remedy_for(first.label, second.label)}"
            )


def _operating_point(stretch: Stretch) -> _OperatingPoint:
    volts, amperes = stretch.rows[[VOLTAGE, CURRENT]]
    usual = level(amperes)
    return _OperatingPoint(
        stretch.label, usual, volts[abs(amperes - usual) <= 0.2 * usual] if usual else volts
    )


def _differ_in_scale(
    first: _OperatingPoint, second: _OperatingPoint, peak: float, one_stack: bool
) -> bool:
    low, high = sorted((first.level, second.level))
    least, most = sorted((first.amperes, second.amperes))
    if not peak:  # with no current, a part may be all rest or open circuit
        steady = all(
            np.mean(abs(u.volts - u.level) < 0.1 * abs(u.level)) > 0.5 for u in (first, second)
        )
        ratio = 100 if one_stack else 1.25 * _MAX_LEVEL_RATIO
        return steady and abs(low) > MIN_STACK_VOLTS and high > ratio * low
    if most < 1.25 * least:
        ratio = 100 if one_stack else _MAX_LEVEL_RATIO
        return most > 0.1 * peak and high > max(ratio * low, 0)
    in_milliamps = 500 * least < most < 2000 * least and low > MIN_STACK_VOLTS
    return in_milliamps and (high < 1.05 * low or high > 500 * low)


def check_one_unit(label: str, sample: Floats) -> None:
    """Refuses a log whose voltage under load changes by a factor of about 1000, as from V to mV."""
    volts = sample[VOLTAGE, sample[CURRENT] > 0.3 * level(sample[CURRENT])]
    volts = volts[volts > MIN_STACK_VOLTS]
    low, high = np.quantile(volts, [0.1, 0.9]) if len(volts) > 4 * _MIN_ROWS else (1, 1)
    if 700 * low < high < 1400 * low:
        raise UserError(
            f"Under load, {label} reads about {low:.4g} V in some rows and {high:.4g} V in others, "
            "so its unit changes. Split it there, and give each header its unit."
        )
