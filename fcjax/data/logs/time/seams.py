"""Checks that the parts of a log are one test: the level carries on from one to the next."""

from itertools import pairwise

import numpy as np

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.columns.channels import CURRENT, TARGET, TIME, VOLTAGE
from fcjax.data.logs.columns.physics import level
from fcjax.data.logs.columns.stacks import ONE_STACK, SeveralStacksError
from fcjax.data.logs.grammar.labels import are_counted, are_sequels, name_other_stacks, remedy_for

_CHANNELS = max(TIME, TARGET, VOLTAGE, CURRENT) + 1
_FIRST_ROWS = 30
_STRETCH_ROWS = 600
_EDGE_SHARE, _MIN_EDGE_ROWS = 0.05, 6
_MIN_TEST_H = 20.0  # shorter stretches of one length are the steps of a protocol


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
