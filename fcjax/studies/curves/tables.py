"""The polarisation table, and that part of summary.json."""

from typing import Any

import numpy as np
import pandas as pd

from fcjax.studies.curves.analyse.analysis import Polarisation
from fcjax.studies.curves.analyse.levels import values_at
from fcjax.studies.curves.analyse.rates import CurrentRate, Trend
from fcjax.studies.curves.analyse.split import Part, Quantiles, Split
from fcjax.studies.curves.fit.equation import TERMS


def curve_table(found: Polarisation) -> pd.DataFrame:
    """A row for each curve. A loss is since the first, and the terms' are at the rated current."""
    curves, split = found.curves, found.split
    unit = "a" if curves.current_unit == "A" else "a_per_cm2"
    every = [*curves.curves, *found.set_aside]
    currents = np.array(sorted({rate.current for rate in (*found.rates, found.rated)}))
    volts = np.array([values_at(curve, curve.voltage, currents) for curve in every])
    firsts = pd.DataFrame(volts).bfill().to_numpy()[0]
    table = pd.DataFrame({"age_h": [curve.age_h for curve in every]})
    for kind, values in (("voltage", volts), ("loss", curves.sign * (firsts - volts) + 0.0)):
        table[[f"{kind}_at_{current:g}_{unit}" for current in currents]] = values
    fitted = {"open_circuit_v": found.open_circuit.values, "peak_power_w": _watts(found).values}
    fitted |= {f"{term}_loss_v": np.empty(0) for term in TERMS}  # blank unless it is separate
    if split:
        for part in split.parts:
            own = split.by_curve[:, [TERMS.index(term) for term in part.terms]]
            fitted[f"{'_and_'.join(part.terms)}_loss_v"] = own.sum(axis=1)
    table = table.assign(
        **{name: pd.Series(values, dtype=float) for name, values in fitted.items()}
    )
    table["fitted"] = [curve.is_comparable for curve in every]
    table = table.sort_values("age_h", kind="stable", ignore_index=True)
    return table.assign(simulated=True) if curves.simulated else table


def _watts(found: Polarisation) -> Trend:
    """The trend of peak power in W. NaN where the curves are in A/cm² and the area is unknown."""
    return found.peak_power.times(found.curves.amperes_per_unit or np.nan)


def _trend(trend: Trend) -> dict[str, Any]:
    interval = [trend.low, trend.high] if np.isfinite(trend.low) else None
    return {"per_h": trend.per_h, "interval": interval}


def _current(found: Polarisation, current: Any) -> dict[str, Any]:
    """A current in the curves' unit, as amperes and as a density. One needs the area."""
    curves = found.curves
    if curves.current_unit == "A":
        density = current / curves.area_cm2 if curves.area_cm2 else None
        return {"current_a": current, "density_a_per_cm2": density}
    amperes = current * curves.area_cm2 if curves.area_cm2 else None
    return {"current_a": amperes, "density_a_per_cm2": current}


def _rate(found: Polarisation, rate: CurrentRate) -> dict[str, Any]:
    cells = found.curves.cells
    return {
        **_current(found, rate.current),
        **_trend(rate.stack),
        "uv_per_h_per_cell": 1e6 * rate.stack.per_h / cells if cells else None,
        "cells": {name: _trend(trend) for name, trend in rate.cells.items()},
    }


def _estimate(name: str, estimate: Quantiles | None, quoted: bool = True) -> dict[str, Any]:
    """The median and the interval, under `name`. Unless `quoted`, the median is None."""
    return {
        name: estimate.median if estimate and quoted else None,
        f"{name}_interval": estimate and [estimate.low, estimate.high],
    }


def _part(split: Split, part: Part, quoted: bool) -> dict[str, Any]:
    share = part.share if split.is_loss else None
    return {**_estimate("loss_v", part.loss, quoted), **_estimate("share", share, quoted)}


def _split(found: Polarisation, split: Split) -> dict[str, Any]:
    together = [part for part in split.parts if len(part.terms) > 1]
    rise = found.resistance_rise
    quoted = split.is_separate("ohmic") or split.resistance is not None
    return {
        **_estimate("loss_v", split.total),
        **{term: _part(split, part, split.is_separate(term)) for term, part in split.terms.items()},
        "together": next(({"terms": p.terms, **_part(split, p, True)} for p in together), None),
        **_estimate("resistance_rise_ohm_cm2", rise, quoted),
        "resistance_measured": split.resistance is not None,
    }


def curve_summary(found: Polarisation) -> dict[str, Any]:
    ahead, names = found.forecast, ("q05", "q50", "q95")
    forecast = None
    if ahead:
        bands = dict(zip(names, ahead.quantiles, strict=True))
        forecast = {"age_h": ahead.age_h, **_current(found, ahead.current), **bands}
    return {
        "curves": len(found.curves) + len(found.set_aside),
        "axis": found.curves.axis,
        "ages_h": found.curves.ages_h,
        "rates": [_rate(found, rate) for rate in found.rates],
        "open_circuit": _trend(found.open_circuit),
        "peak_power": {**_trend(_watts(found)), "within_curves": found.power_peaks},
        "rated": _current(found, found.rated.current)
        | _estimate("present_per_h", found.present_rate),
        "split": found.split and _split(found, found.split),
        "forecast": forecast,
        "life": [
            {
                "loss_percent": life.loss_percent,
                "threshold": life.threshold,
                "already_past": life.already_past,
                **{f"{name}_h": h for name, h in zip(names, life.quantiles_h, strict=True)},
            }
            for life in found.life
        ],
        "notes": found.notes,
    }
