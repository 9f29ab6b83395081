"""Which of a log's one-way sweeps of current are polarisation curves, as of some hour."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fcjax.blocks.arrays import Floats
from fcjax.data.curve import Curve
from fcjax.data.logs.sweeps.points import CELLS, OHMS, VOLTS, mean_branch

# The rows of a matrix of legs. A leg is a one-way change of current: LEVELS is how many currents
# share its time, not counting its two ends, and KNOWN is when the log showed it to be over.
START, HOURS, LEVELS, SPAN, WAY, KNOWN = range(6)

# So many like legs in a row, so close together, are the load cycle and no measurement.
_TRAIN = 8
_TRAIN_SPACING_H, _TRAIN_SPACING_LEGS = 8.0, 6.0
MAX_LEG_H = 8.0
MAX_TRAIN_H = (_TRAIN - 1) * _TRAIN_SPACING_LEGS * MAX_LEG_H
_SESSION_H = 1.0  # sweeps with less between them are one curve
_SLOW_RAMP_H = 10 / 60


class CurrentSweep(NamedTuple):
    curve: Curve  # its age is the time on the log's clock
    leg: Floats
    is_ramp: bool  # it joins a stop to a load that is held, as a start-up or shut-down does

    @property
    def end_h(self) -> float:
        return float(self.leg[START] + self.leg[HOURS])


def in_load_cycle(chosen: Floats, legs: Floats, ending: bool = False) -> np.ndarray:
    """For each chosen leg, whether it lies in a train of like `legs`; or is `ending` one."""
    # In classes, so that a cycle of many thousand legs takes a few passes.
    sizes = np.exp2(np.round(2 * np.log2(chosen[[HOURS, LEVELS, SPAN]])) / 2)
    classes, member = np.unique(np.vstack([sizes, chosen[WAY]]), axis=1, return_inverse=True)
    cycled = np.zeros(chosen.shape[1], bool)
    for index, (hours, levels, span, way) in enumerate(classes.T):
        # A few levels fall in order by chance, so a short leg has to stand out further.
        like = (legs[LEVELS] >= min(levels / 3, levels - 3.5)) & (legs[WAY] == way)
        like &= (legs[HOURS] >= hours / 5) & (legs[SPAN] >= span / 2)
        starts = np.sort(legs[START, like])
        first, last = starts[: 1 - _TRAIN], starts[_TRAIN - 1 :]
        close = last - first < (_TRAIN - 1) * max(_TRAIN_SPACING_H, _TRAIN_SPACING_LEGS * hours)
        own = chosen[START, member.ravel() == index]
        begun = np.searchsorted((last if ending else first)[close], own, "right")
        cycled[member.ravel() == index] = begun > np.searchsorted(last[close], own)
    return cycled


@dataclass(frozen=True, eq=False)
class CurrentSweeps:
    """A log's sweeps of current, and all the legs among which its load cycle is recognised."""

    sweeps: tuple[CurrentSweep, ...] = ()
    legs: Floats = field(default_factory=lambda: np.empty((KNOWN + 1, 0)))
    resistance_name: str = ""

    def sessions(self, as_of_h: float = np.inf) -> list[list[CurrentSweep]]:
        """The sweeps that were known before `as_of_h`, in one list for each curve."""
        known = [sweep for sweep in self.sweeps if sweep.leg[KNOWN] < as_of_h]
        if not known:
            return []
        chosen = np.column_stack([sweep.leg for sweep in known])
        cycled = in_load_cycle(chosen, self.legs[:, self.legs[KNOWN] < as_of_h])
        rare = [sweep for sweep, in_cycle in zip(known, cycled, strict=True) if not in_cycle]
        # A slow way to or from a stop is a curve only on a bench that takes no other kind.
        kept = [sweep for sweep in rare if not sweep.is_ramp] or _slow_ramps(rare)
        sessions: list[list[CurrentSweep]] = []
        for sweep in kept:
            if not sessions or sweep.leg[START] - sessions[-1][-1].end_h > _SESSION_H:
                sessions.append([])
            sessions[-1].append(sweep)
        return sessions

    def curves(self, as_of_h: float = np.inf) -> list[Curve]:
        return [
            _mean_curve([sweep.curve for sweep in session]) for session in self.sessions(as_of_h)
        ]


def _slow_ramps(ramps: list[CurrentSweep]) -> list[CurrentSweep]:
    """The slow downward ramps, or else the upward ones, in which the stack may still be cold."""
    slow = [ramp for ramp in ramps if ramp.leg[HOURS] >= _SLOW_RAMP_H]
    return [ramp for ramp in slow if ramp.leg[WAY] < 0] or slow


def _mean_curve(passes: list[Curve]) -> Curve:
    branches = [
        np.vstack(
            [
                curve.current,
                curve.voltage,
                curve.resistance if len(curve.resistance) else curve.current * np.nan,
                curve.cell_voltages,
            ]
        )
        for curve in passes
    ]
    mean = mean_branch(branches)
    return replace(
        passes[0],
        current=mean[0],
        voltage=mean[VOLTS],
        cell_voltages=mean[CELLS:],
        resistance=mean[OHMS] if np.isfinite(mean[OHMS]).any() else np.empty(0),
        open_circuit=max((curve.open_circuit for curve in passes), key=len),
    )
