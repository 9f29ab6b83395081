"""A benchmark as a page, as tables and in LaTeX."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fcjax.pipeline.benchmark import BenchmarkResult, plan_benchmark
from fcjax.report import style
from fcjax.report.content import Plot, Report, Section, Table
from fcjax.report.kinds import Kind
from fcjax.report.text import counted, figure, printable

FEW_RECORDS, FAILURES_SHOWN = 10, 50


def _simulated(result: BenchmarkResult) -> bool:
    return bool(result.scores["simulated"].any())


def _with_interval(row: pd.Series, name: str) -> str:
    value, low, high = (100 * row[name + end] for end in ("", "_low", "_high"))
    return f"{value:z.0f}" + ("" if np.isnan(low) else f" ({low:z.0f} to {high:z.0f})")


def _standings(result: BenchmarkResult) -> Table:
    rows = [
        [
            row["model"],
            _with_interval(row, "skill"),
            _with_interval(row, "win_rate"),
            f"{100 * row['coverage']:.0f}",
            str(row["failed"]),
        ]
        for _, row in result.table.iterrows()
    ]
    return Table(["Model", "Skill, %", "Win rate, %", "Coverage, %", "Failed"], rows, True)


def _by_record(result: BenchmarkResult) -> Table:
    about = result.scores.groupby("record").first()
    errors = result.mean("crps")[result.table["model"]]
    rows = []
    for name, row in errors.iterrows():
        unit, simulated = about.loc[name, ["unit", "simulated"]]
        remarks = [unit] * bool(unit) + ["simulated"] * bool(simulated and "simulated" not in name)
        label = f"{name} ({', '.join(remarks)})" if remarks else name
        rows.append([label, *(figure(value) if np.isfinite(value) else "failed" for value in row)])
    return Table(["Record", *errors.columns], rows)


def _latex(*tables: Table) -> str:
    """For the booktabs package. A cell is braced, so that a leading [ or * is not an argument."""

    def tabular(table: Table) -> str:
        frame = pd.DataFrame([table.header, *table.rows]).map(printable)
        styler = frame.style.format("{{{}}}", escape="latex").hide(axis=0).hide(axis=1)
        layout = "l" + "r" * (len(table.header) - 1)
        top, header, *rest = styler.to_latex(column_format=layout).splitlines()
        return "\n".join(
            [top, r"\toprule", header, r"\midrule", *rest[:-1], r"\bottomrule", rest[-1]]
        )

    return "\n\n".join(map(tabular, tables)) + "\n"


def _skill_plot(result: BenchmarkResult) -> Plot:
    table = result.table[::-1]

    def draw(canvas: Figure) -> None:
        axes, places = canvas.subplots(), np.arange(len(table))
        axes.axvline(0, color=style.MEASURED, lw=0.8)
        axes.hlines(places, 100 * table["skill_low"], 100 * table["skill_high"], style.SKY, lw=3)
        axes.plot(100 * table["skill"], places, "o", color=style.BLUE)
        axes.set_yticks(places, [style.label(name, 28) for name in table["model"]])
        axes.set_xlabel(f"Skill against {style.label(result.settings['benchmark.reference'])} (%)")

    caption = "Skill, with its 95 % interval over records."
    return Plot("skill", caption, draw, _simulated(result), 1.2 + 0.35 * len(table))


def _report(result: BenchmarkResult) -> Report:
    scores, best = result.scores, result.table.iloc[0]
    reference, records = result.settings["benchmark.reference"], scores["record"].nunique()
    forecasts = len(scores) // len(result.table)
    answer = [
        f"{counted(len(result.table), 'model')} each made {counted(forecasts, 'forecast')} on "
        f"{counted(records, 'record')}.",
        f"{best['model']} leads, with a skill of {_with_interval(best, 'skill')} % against "
        f"{reference} and a win rate of {_with_interval(best, 'win_rate')} %.",
    ]
    method = (
        f"Skill is how far a model's CRPS lies under that of {reference}, as a geometric mean over "
        "records. Win rate is the share of records and other models that it beats. The 95 % "
        "intervals resample the records. Coverage is that of the 90 % band."
    )
    each = "Mean CRPS over origins. A failed forecast counts as infinitely wrong."
    standings, by_record = _standings(result), _by_record(result)
    sections = [
        Section("Standings", [method, standings, _skill_plot(result)]),
        Section("By record", [each, by_record]),
    ]
    causes = scores.groupby(["model", "record", "error"], sort=False).size().head(FAILURES_SHOWN)
    if len(causes):
        rows = [[*key, str(count)] for key, count in causes.items()]
        failures = Table(["Model", "Record", "Cause", "Forecasts"], rows, True)
        sections.append(Section("Failed forecasts", [failures]))
    few = f"With under {FEW_RECORDS} records, a bootstrap interval is somewhat too narrow."
    notes = [few] * (1 < records < FEW_RECORDS)
    files = {"benchmark.tex": _latex(standings, by_record)}
    return Report("Benchmark", _simulated(result), answer, sections, notes, files=files)


def _tables(result: BenchmarkResult) -> dict[str, pd.DataFrame]:
    mark = {"simulated": True} if _simulated(result) else {}
    return {"benchmark": result.table.assign(**mark), "scores": result.scores}


def _summary(result: BenchmarkResult) -> dict[str, Any]:
    return {
        "data": {"simulated": _simulated(result)},
        "benchmark": result.table.to_dict("records"),
        "crps": result.mean("crps").to_dict("index"),
    }


BENCHMARK = Kind(plan_benchmark, _report, _tables, _summary)
