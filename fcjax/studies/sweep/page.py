"""The page that compares a sweep's cases."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fcjax.data.quantities import counted, figure
from fcjax.forecast.scoring.compare import ranking
from fcjax.report import style
from fcjax.report.content import Plot, Report, Section, Table
from fcjax.studies.common.study import Study
from fcjax.studies.sweep.run import SweepResult, plan_sweep

# Scores are pooled over these; every other swept setting makes a contender of its own.
POOLED = ("seed", "forecast.origin_h", "forecast.train_fraction")
LINES_SHOWN, FAILURES_SHOWN = 12, 50


def _contenders(sweep: SweepResult) -> pd.Series:
    keys = [key for key in sweep.varied if key not in (*POOLED, "model.name")]

    def name(case: pd.Series) -> str:
        chosen = [f"{key.rpartition('.')[2]}={case[key]}" for key in keys if pd.notna(case[key])]
        return ", ".join([case["model.name"], *chosen])

    return sweep.table.apply(name, axis=1)


def _lines(
    name: str, caption: str, lines: pd.DataFrame, labels: tuple[str, str], simulated: bool
) -> Plot:
    def draw(axes: Axes) -> None:
        for number, (contender, line) in enumerate(lines.items()):
            look = (
                style.COLOURS[number % len(style.COLOURS)],
                style.DASHES[number % len(style.DASHES)],
            )
            dots = "o" if len(line) < 5 else ""
            axes.plot(
                line, color=look[0], ls=look[1], marker=dots, label=style.label(contender, 28)
            )
        axes.set(xlabel=labels[0], ylabel=style.label(labels[1]))

    return Plot(name, caption, draw, simulated, 4.0)


def _record_section(
    sweep: SweepResult, cases: pd.DataFrame, ranked: pd.DataFrame, title: str, suffix: str
) -> Section:
    unit, simulated = cases["unit"].dropna().iloc[0], bool(cases["simulated"].eq(True).any())

    def spread(row: pd.Series, name: str) -> str:
        middle, low, high = (figure(row[f"{name}_{part}"]) for part in ("median", "min", "max"))
        return middle if low == high else f"{middle} ({low} to {high})"

    rows = [
        [
            str(name),
            spread(row, "rmse"),
            spread(row, "crps"),
            f"{row['coverage']:.0%}",
            f"{row['failed']:.0f}",
        ]
        for name, row in ranked.iterrows()
    ]
    header = [title, f"RMSE ({unit})", f"CRPS ({unit})", "Coverage", "Failed"]
    parts: list[str | Table | Plot] = [
        "Scores are averaged over origins; the median and range are over seeds. A failed case "
        "counts as infinitely wrong.",
        Table(header, rows, in_console=True),
    ]

    def by(rows: pd.DataFrame, along: str, value: str, how: str) -> pd.DataFrame:
        joined = rows.join(cases["model"], on="case", how="inner")
        lines = joined.pivot_table(value, along, "model", how)
        return lines[[name for name in ranked.index if name in lines][:LINES_SHOWN]]

    errors = np.sqrt(by(sweep.by_horizon, "lead_h", "mse", "mean"))
    labels = ("Hours ahead (h)", f"RMSE ({unit})")
    parts.append(_lines(f"horizon{suffix}", "Error against horizon.", errors, labels, simulated))
    if sweep.convergence["case"].isin(cases.index).any():
        curves = by(sweep.convergence, "generation", "loss", "median")
        labels = ("Generation", f"Best validation RMSE ({unit})")
        parts.append(
            _lines(f"convergence{suffix}", "Median convergence.", curves, labels, simulated)
        )
    return Section(title, parts)


def _report(sweep: SweepResult) -> Report:
    table = sweep.table.assign(model=_contenders(sweep), seed=sweep.table.get("seed", 0))
    # By what was asked for, since a case that failed may have no origin or unit.
    origins = table.filter(["forecast.origin_h", "forecast.train_fraction"])
    table["origin_h"] = origins.sum(axis=1)
    failed, sections = table[table["error"].notna()], list[Section]()
    answer = [f"{counted(len(table), 'case')} ran, and {len(failed):,} failed."]
    targets = table.get("data.target", table["record"])
    for (record, _), cases in table.groupby(["record", targets.rename("target")], sort=False):
        if cases["rmse"].isna().all():
            continue
        ranked, unit = ranking(cases).sort_values("crps_median"), cases["unit"].dropna().iloc[0]
        best = [
            f"the lowest median {name} is {figure(scores.min())} {unit}, from {scores.idxmin()}"
            for name, scores in (("RMSE", ranked["rmse_median"]), ("CRPS", ranked["crps_median"]))
        ]
        answer.append(f"On {record}, {'; '.join(best)}.")
        suffix = f"_{len(sections) + 1}" * bool(sections)
        sections.append(_record_section(sweep, cases, ranked, record, suffix))
    if not sections:
        answer.append("Nothing was measured after the origins, so there is nothing to compare.")
    if len(failed):
        causes = failed.groupby(["record", "error"], sort=False).size().head(FAILURES_SHOWN)
        rows = [[record, error, str(count)] for (record, error), count in causes.items()]
        sections.append(Section("Failed cases", [Table(["Record", "Cause", "Cases"], rows, True)]))
    return Report("Sweep", bool(table["simulated"].eq(True).any()), answer, sections, [])


def _summary(sweep: SweepResult) -> dict[str, Any]:
    simulated, failed = sweep.table["simulated"].eq(True).any(), sweep.table["error"].count()
    return {"data": {"simulated": simulated}, "cases": len(sweep.table), "failed": failed}


SWEEP = Study(plan_sweep, _report, lambda sweep: {"sweep": sweep.table}, _summary)
