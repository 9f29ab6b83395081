"""A fleet's tables, and its part of summary.json."""

from typing import Any

import numpy as np
import pandas as pd

from fcjax.ageing.schedule import WEEK_H
from fcjax.evaluate.scoring import QUANTILE_COLUMNS
from fcjax.pipeline.fleet import FleetResult
from fcjax.prognosis.fleet.lives import MOST_PEERS, chance_of_lasting, trend_ahead

FORECAST_POINTS = 8


def _life(fleet: FleetResult, index: int, which: int) -> dict[str, Any]:
    one, life = fleet.members[index], fleet.lives[which][index]
    end, target_h = one.ends[which], fleet.settings["life.target_h"]
    hours = life.quantiles(np.array([0.05, 0.5, 0.95]))
    status = {0: "already past", np.inf: "not reached"}.get(life.median_h, "expected")
    return {
        "threshold": end.threshold,
        **dict(
            zip(("q05_h", "q50_h", "q95_h"), np.where(hours < np.inf, hours, np.nan), strict=True)
        ),
        "status": status,
        "at_present_rate_h": end.present_h,
        "ended_h": end.ended_h,
        **({"p_reaches_target": chance_of_lasting(one, life, which, target_h)} if target_h else {}),
        "peers": life.peers,
        "unlike_fleet": life.unlike,
    }


def fleet_tables(fleet: FleetResult) -> dict[str, pd.DataFrame]:
    rows, ahead = [], []
    finished = [one for one in fleet.members if one.ends[0].ended_h is not None]
    finished = finished[:: 1 + len(finished) // MOST_PEERS]
    horizon_h = fleet.settings["forecast.horizon_h"] or WEEK_H
    ahead_h = np.linspace(0, horizon_h, FORECAST_POINTS + 1)[1:]
    for index, (one, life) in enumerate(zip(fleet.members, fleet.lives[0], strict=True)):
        rate, low, high = one.irreversible
        rows.append(
            {
                "stack": one.name,
                "group": one.group,
                "age_h": one.age_h,
                "loss_percent": one.loss_percent,
                "irreversible_per_h": rate,
                "irreversible_low": low,
                "irreversible_high": high,
                "irreversible_uv_per_h_per_cell": one.cell_uv_factor and one.cell_uv_factor * rate,
                "reversible_per_h": one.reversible and one.reversible[0],
                "compared_per_h": fleet.rates.per_h[index],
                **_life(fleet, index, 0),
                "findings": " ".join(finding["kind"] for finding in one.findings),
                "simulated": one.simulated,
            }
        )
        if life.median_h:
            bands = dict(
                zip(QUANTILE_COLUMNS, trend_ahead(one, life, finished, ahead_h), strict=True)
            )
            ahead.append(
                pd.DataFrame(
                    {
                        "stack": one.name,
                        "age_h": one.age_h + ahead_h,
                        **bands,
                        "simulated": one.simulated,
                    }
                )
            )
    rows += [{"stack": name, "error": error} for name, error in fleet.errors.items()]
    table = pd.DataFrame(rows)
    table["error"] = table.pop("error") if "error" in table else None
    empty = pd.DataFrame(columns=["stack", "age_h", *QUANTILE_COLUMNS, "simulated"])
    return {"fleet": table, "forecast": pd.concat(ahead or [empty], ignore_index=True)}


def fleet_summary(fleet: FleetResult) -> dict[str, Any]:
    first, rates = fleet.members[0], fleet.rates
    stacks = {
        one.name: {
            "findings": one.findings,
            "life": [_life(fleet, index, which) for which in range(len(fleet.lives))],
        }
        for index, one in enumerate(fleet.members)
    }
    return {
        "data": {
            "target": first.target,
            "unit": first.unit,
            "simulated": any(one.simulated for one in fleet.members),
        },
        "compared_at": {"per_cell": rates.per_cell, "load": rates.load, "unit": rates.load_unit},
        "comparisons": list(map(vars, fleet.comparisons)),
        "group_comparisons": list(map(vars, fleet.group_comparisons)),
        "population": [
            {key: value for key, value in each.items() if key not in ("shares", "lives_h")}
            for each in fleet.populations
        ],
        "stacks": stacks,
        "errors": fleet.errors,
        "notes": rates.notes,
    }
