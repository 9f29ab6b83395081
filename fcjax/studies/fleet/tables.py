"""A fleet's tables, and its part of summary.json."""

from typing import Any

import numpy as np
import pandas as pd

from fcjax.ageing.life.result import Life, dated
from fcjax.forecast.scoring.evaluation import QUANTILE_COLUMNS
from fcjax.studies.fleet.run import FleetResult
from fcjax.studies.prognosis.tables import AGE_COLUMNS, DATE_COLUMNS
from fcjax.studies.stacks.member import Member


def _life_columns(one: Member, life: Life) -> dict[str, Any]:
    shown = ("threshold", "q05_h", "q50_h", "q95_h", "status", "at_present_rate_h")
    dates = dated(life, one.calendar).dates if life.ended_h is None else None
    return {
        **{key: np.nan if (value := getattr(life, key)) is None else value for key in shown},
        **dict(zip(DATE_COLUMNS, dates or (), strict=False)),
        "ended_h": life.ended_h,
        "failed": life.failed,
        **{key: getattr(life, key) for key in ("verdict", "p_reaches_target") if life.verdict},
        "peers": life.peers,
        "unlike_fleet": life.unlike_fleet,
    }


def fleet_tables(fleet: FleetResult) -> dict[str, pd.DataFrame]:
    rows, ahead, verdicts = [], [], fleet.rate_verdicts
    for index, one in enumerate(fleet.members):
        rate, low, high = one.irreversible
        rows.append(
            {
                "stack": one.name,
                "group": one.group,
                "age_h": one.age_h,
                "reference_current": one.current,
                "loss_percent": one.loss_percent,
                "irreversible_per_h": rate,
                "irreversible_low": low,
                "irreversible_high": high,
                "irreversible_uv_per_h_per_cell": one.cell_uv_factor and one.cell_uv_factor * rate,
                "reversible_per_h": one.reversible and one.reversible[0],
                "compared_per_h": fleet.rates.per_h[index],
                **_life_columns(one, fleet.lives[0][index]),
                **dict(zip(AGE_COLUMNS, fleet.lives[0][index].end_age_h(one.age_h), strict=True)),
                **({"rate_verdict": verdicts[index]} if verdicts[index] else {}),
                "findings": " ".join(finding.kind for finding in one.findings),
                "simulated": one.simulated,
            }
        )
        if one.name in fleet.bands:
            bands = dict(zip(QUANTILE_COLUMNS, fleet.bands[one.name], strict=True))
            about = {"stack": one.name, "age_h": one.age_h + fleet.ahead_h}
            ahead.append(pd.DataFrame({**about, **bands, "simulated": one.simulated}))
    rows += [{"stack": name, "error": error} for name, error in fleet.errors.items()]
    table = pd.DataFrame(rows)
    table["error"] = table.pop("error") if "error" in table else None
    empty = pd.DataFrame(columns=["stack", "age_h", *QUANTILE_COLUMNS, "simulated"])
    return {"fleet": table, "forecast": pd.concat(ahead or [empty], ignore_index=True)}


def fleet_summary(fleet: FleetResult) -> dict[str, Any]:
    first, rates, stacks = fleet.members[0], fleet.rates, {}
    for one, *lives in zip(fleet.members, *fleet.lives, strict=True):
        rows = [
            _life_columns(one, life)
            | {"at_present_rate_interval": life.at_present_rate_interval}
            | {"end_age_h": life.end_age_h(one.age_h)}
            for life in lives
        ]
        stacks[one.name] = {"findings": list(map(vars, one.findings)), "life": rows}
    simulated = any(one.simulated for one in fleet.members)
    only_plotted = ("shares", "lives_h", "kaplan_meier")
    return {
        "data": {"target": first.target, "unit": first.unit, "simulated": simulated},
        "compared_at": {"per_cell": rates.per_cell, "load": rates.load, "unit": rates.load_unit},
        "comparisons": list(map(vars, fleet.comparisons)),
        "group_comparisons": list(map(vars, fleet.group_comparisons)),
        "population": [
            {key: value for key, value in each.items() if key not in only_plotted}
            for each in fleet.populations
        ],
        "stacks": stacks,
        "errors": fleet.errors,
        "notes": rates.notes,
    }
