"""One settled reading for each step: at the reference load, or else at another that is in use."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats
from fcjax.data.health.levels import Reference, choose_settling, slope_at
from fcjax.data.health.outliers import output_limits
from fcjax.data.health.sensors import step_means
from fcjax.data.logs.reduce.pace import SETTLED

# A load is in use once this share of the steps has been read near it, or so many in a row. A
# polarisation curve's points are too rare for that, and would only be fitted to their neighbours.
_IN_USE_SHARE, _IN_USE_STEPS, _NEAR = 0.02, 6, 0.1
_FAIR_HOLD = 0.25  # of the step's longest


class Readings(NamedTuple):
    """By step; NaN where there is none."""

    values: Floats
    plausible: NDArray[np.bool_]
    distance: Floats  # ln(load / reference), less what has been corrected for already
    elsewhere: NDArray[np.bool_]  # whether it is at another load than the reference
    reached: NDArray[np.bool_]  # whether the reference load was held at all
    centre: Floats  # the load about which the step was read, as a distance
    voltage: Floats
    counts: Floats
    hours: Floats

    def of_rows(self, rows: NDArray[np.bool_]) -> "Readings":
        return Readings._make(column[rows] for column in self)


def read_steps(
    holds: pd.DataFrame,
    steps: NDArray[np.int64],
    reference: Reference | None,
    known_until: int,
    step_h: float,
    is_output: bool,
    sparse: bool,
) -> Readings:
    """`is_output` says that the target moves by a few percent at most at one load."""
    holds = holds[(holds["readings"] > 0) & ((holds["value"] > 0) | (not is_output))]
    holds = holds.assign(distance=reference.distance(holds["load"]) if reference else 0.0)
    chosen = holds[holds["distance"].abs() <= reference.tolerance] if reference else holds
    reached = np.isin(steps, chosen["step"])
    if reference and (slope := slope_at(reference, holds[holds["step"] < known_until])):
        # Where the load varies, so does its mean within the reference band.
        moved = chosen["value"] + slope * (reference.load - chosen["load"])
        chosen = chosen.assign(value=moved, distance=0.0)
    chosen = chosen.assign(
        plausible=_plausible(chosen, known_until, bool(reference), sparse) if is_output else True
    )
    if not chosen["plausible"].all():
        alone = ~chosen.groupby("step")["plausible"].transform("any")
        chosen = chosen[chosen["plausible"] | alone]
    chosen = _settled(chosen, known_until)
    chosen = chosen[chosen["held"] == chosen.groupby("step")["held"].transform("min")]
    at_reference = chosen["step"].to_numpy()
    if reference:
        others = holds[holds["distance"].abs() > reference.tolerance]
        others = others[~np.isin(others["step"], at_reference)]
        known_steps = len(np.unique(holds["step"][holds["step"] < known_until]))
        others = _in_use(others, reference, known_until, known_steps, step_h)
        chosen = pd.concat([chosen, others.assign(plausible=True)]) if len(others) else chosen
    values, distance, plausible, voltage = (
        step_means(steps, chosen, chosen[name].to_numpy(float))
        for name in ("value", "distance", "plausible", "voltage")
    )
    totals = chosen.groupby("step")[["readings", "hours"]].sum().reindex(steps).to_numpy(float)
    elsewhere = np.isfinite(values) & ~np.isin(steps, at_reference)
    centre = np.where(elsewhere, distance, 0.0)
    return Readings(values, plausible > 0, distance, elsewhere, reached, centre, voltage, *totals.T)


def _plausible(
    holds: pd.DataFrame, known_until: int, loaded: bool, sparse: bool
) -> pd.Series | bool:
    by_step = holds[holds["step"] < known_until].groupby("step")["value"].median()
    return (
        holds["value"].between(*output_limits(by_step.to_numpy(), loaded, sparse))
        if len(by_step)
        else False
    )


def _settled(holds: pd.DataFrame, known_until: int) -> pd.DataFrame:
    known = holds[holds["step"] < known_until]
    return holds[holds["held"] >= choose_settling(known)] if len(known) else known


def _in_use(
    holds: pd.DataFrame, reference: Reference, known_until: int, known_steps: int, step_h: float
) -> pd.DataFrame:
    """Of each step's loads, the nearest to the reference that is held for a fair time."""
    in_a_row = round(_IN_USE_STEPS / min(step_h, 1))
    if len(np.unique(holds["step"][holds["step"] < known_until])) < in_a_row:
        return holds[:0]
    holds = _settled(holds, known_until)
    fair = holds[holds["hours"] >= _FAIR_HOLD * holds.groupby("step")["hours"].transform("max")]
    nearest = fair.iloc[np.argsort(fair["distance"].abs().to_numpy(), kind="stable")]
    nearest = nearest.groupby("step")["distance"].first()
    known = nearest[nearest.index < known_until]
    run = np.cumsum(
        ~((np.diff(known.index, prepend=-np.inf) == 1) & (known.diff().abs() < _NEAR / 3))
    )
    lasting = known[np.bincount(run)[run] >= in_a_row]

    def company(among: pd.Series) -> NDArray[np.intp]:
        ordered = np.sort(among)
        return np.searchsorted(ordered, nearest + _NEAR) - np.searchsorted(ordered, nearest - _NEAR)

    often = company(known) >= max(_IN_USE_SHARE * known_steps, in_a_row)
    centre = nearest[often | (company(lasting) > 0)].reindex(holds["step"]).to_numpy()
    holds = holds[(holds["distance"] - centre).abs() <= reference.tolerance]
    # As late in the hold as the conditions are read, since they too may still be moving.
    longest = holds.groupby("step")["held"].transform("max")
    return holds[holds["held"] >= longest - (longest < SETTLED)]
