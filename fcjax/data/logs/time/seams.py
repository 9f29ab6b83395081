"""Checks that the parts of a log are one test: the level carries on from one to the next."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from fcjax.data.logs.columns.channels import CURRENT, TARGET, TIME, VOLTAGE
from fcjax.data.logs.columns.physics import level
from fcjax.data.logs.columns.stacks import ONE_STACK, SeveralStacksError
from fcjax.data.logs.time import part_names
from fcjax.data.record import Floats
from fcjax.errors import UserError

_CHANNELS = max(TIME, TARGET, VOLTAGE, CURRENT) + 1
_EDGE_ROWS = 30
_THINNED_ROWS = 200
_MIN_ROWS = 5
_MIN_TEST_H = 20.0  # shorter stretches of one length are the steps of a protocol
_MAX_LEVEL_RATIO = 1.4  # ageing, a failed cell or a cold start move a stack by less
_MIN_STACK_VOLTS = 0.3


def _no_rows() -> Floats:
    return np.empty((_CHANNELS, 0))


@dataclass
class Stretch:
    """A part, or the rows from a restart of its clock on."""

    label: str
    restarted: bool
    head: Floats = field(default_factory=_no_rows)  # the first rows under load
    tail: Floats = field(default_factory=_no_rows)
    thinned: list[Floats] = field(default_factory=list)
    first_h: float = np.inf
    last_h: float = -np.inf

    def add(self, readings: Floats) -> None:
        readings = readings[:_CHANNELS]
        self.first_h = min(self.first_h, readings[TIME, 0])
        self.last_h = max(self.last_h, readings[TIME, -1])
        self.thinned.append(readings[:, :: 1 + readings.shape[1] // _THINNED_ROWS].copy())
        if len(self.thinned) > 20:
            self.thinned = [np.concatenate(self.thinned, axis=1)[:, ::10]]
        at_rest = readings[CURRENT] <= 0.1 * level(self.thinned[-1][CURRENT])
        rows = np.flatnonzero(~at_rest & (np.abs(readings[TARGET]) > 0))
        self.head = np.hstack([self.head, readings[:, rows[:_EDGE_ROWS]]])[:, :_EDGE_ROWS]
        self.tail = np.hstack([self.tail, readings[:, rows[-_EDGE_ROWS:]]])[:, -_EDGE_ROWS:]

    def usual(self) -> tuple[Floats, float]:
        """The voltages at its usual current, and that current: 0 with none."""
        volts, amperes = np.concatenate(self.thinned, axis=1)[[VOLTAGE, CURRENT]]
        usual = level(amperes)
        return volts[np.abs(amperes - usual) <= 0.2 * usual] if usual else volts, usual


def check_seams(stretches: list[Stretch], one_stack: bool) -> None:
    """`one_stack` is the user's word for it. Then only the scales are compared."""
    for earlier, later in pairwise(stretches) if not one_stack else ():
        _check_sequel(earlier, later)
    if len({stretch.label for stretch in stretches}) > 1:
        usuals = [(stretch.label, *stretch.usual()) for stretch in stretches]
        usuals = [usual for usual in usuals if len(usual[1]) >= _MIN_ROWS]
        for first, second in pairwise(usuals):
            if first[0] != second[0]:
                _check_scale(first, second, max(usual[2] for usual in usuals), one_stack)


def _check_sequel(earlier: Stretch, later: Stretch) -> None:
    names = earlier.label, later.label
    other_stacks = part_names.name_other_stacks(*names)
    if not (later.restarted or other_stacks) or part_names.are_sequels(*names):
        return
    remedy = part_names.remedy_for(*names)
    if _is_copy(earlier.head, later.head) and earlier.label != later.label:
        raise SeveralStacksError(
            f"{later.label} begins as a rounded copy of {earlier.label}. {remedy}"
        )
    lengths = [stretch.last_h - stretch.first_h for stretch in (earlier, later)]
    same_hours = min(lengths) > max(_MIN_TEST_H, 0.98 * max(lengths))
    numbered = len(set(map(part_names.without_numbers, names))) == 1 and not other_stacks
    if (same_hours or not numbered) and (step := _step(earlier.tail, later.head)):
        what = f"{later.label} does not take up where {earlier.label} ends"
        if earlier.label == later.label:
            what = f"The clock in {later.label} runs through the same hours twice"
        raise SeveralStacksError(
            f"{what}: the level steps from {step[0]:.4g} to {step[1]:.4g}, as it would between two "
            f"stacks. {remedy} {ONE_STACK} Parts that each start at zero are then joined in the "
            "order of their names."
        )


def _step(before: Floats, after: Floats) -> tuple[float, float] | None:
    """The two levels at one current, if they differ by more than the readings scatter."""
    if amperes := level(before[CURRENT]):
        before, after = (r[:, np.abs(r[CURRENT] / amperes - 1) < 0.02] for r in (before, after))
    if min(before.shape[1], after.shape[1]) < 2:
        return None
    first, second = (float(np.median(rows[TARGET])) for rows in (before, after))
    scatter = 1.5 * np.median(np.abs([*(before[TARGET] - first), *(after[TARGET] - second)]))
    return (first, second) if abs(second - first) > max(5 * scatter, 1e-3 * abs(first)) else None


def _is_copy(first: Floats, second: Floats) -> bool:
    """Whether one's values are the other's, to fewer decimals."""
    rows = min(first.shape[1], second.shape[1])
    pair = first[TARGET, :rows], second[TARGET, :rows]
    if rows < 10 or min(len(np.unique(values)) for values in pair) < 3:
        return False
    last_digit = max(np.diff(np.unique(values.round(9))).min(initial=np.inf) for values in pair)
    return bool(np.abs(pair[0] - pair[1]).max() <= 0.51 * last_digit)


def _check_scale(
    first: tuple[str, Floats, float],
    second: tuple[str, Floats, float],
    peak: float,
    one_stack: bool,
) -> None:
    """Another unit, swapped leads or another number of cells put a whole part on another level."""
    volts = [float(np.median(np.nan_to_num(part[1]))) for part in (first, second)]
    low, high = sorted(volts)
    least, most = sorted((first[2], second[2]))
    if not peak:  # with no current, a part may be all rest or open circuit
        differ = abs(low) > _MIN_STACK_VOLTS and high > 1.25 * _MAX_LEVEL_RATIO * low
        differ &= all(
            np.nanstd(part[1]) < 0.1 * abs(np.nanmean(part[1])) for part in (first, second)
        )
    elif most < 1.25 * least:
        ratio = 100 if one_stack else _MAX_LEVEL_RATIO
        differ = most > 0.1 * peak and high > max(ratio * low, 0)
    else:
        both_on = 500 * least < most < 2000 * least and low > _MIN_STACK_VOLTS
        differ = both_on and (high < 1.05 * low or high > 500 * low)
    if differ:
        at = [f" at {part[2]:.4g} A" if peak else "" for part in (first, second)]
        raise UserError(
            f"{first[0]} reads {volts[0]:.4g} V{at[0]}, but {second[0]} reads {volts[1]:.4g} "
            f"V{at[1]}, so they are not one stack on one scale. Give each header its units, or "
            f"read them apart. {part_names.remedy_for(first[0], second[0])}"
        )


def check_one_unit(label: str, sample: Floats) -> None:
    """Refuses a voltage that turns from V to mV on the way, as one of the two would be dropped."""
    volts = sample[VOLTAGE, sample[CURRENT] > 0.3 * level(sample[CURRENT])]
    volts = volts[volts > _MIN_STACK_VOLTS]
    low, high = np.quantile(volts, [0.1, 0.9]) if len(volts) > 4 * _MIN_ROWS else (1, 1)
    if 700 * low < high < 1400 * low:
        raise UserError(
            f"Under load, {label} reads about {low:.4g} V in some rows and {high:.4g} V in others, "
            "so its unit changes. Split it there, and give each header its unit."
        )
