"""The page that compares a sweep's cases."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from fcjax.data.quantities import counted, figure
from fcjax.report import style
from fcjax.report.content import Plot, Report, Section, Table
from fcjax.report.latex import latex
from fcjax.studies.common.comparison import ON_PAIRS, failures_in, ranking
from fcjax.studies.common.study import Study, marked
from fcjax.studies.sweep.run import SweepResult, plan_sweep

LINES_SHOWN = 12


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


def _record_section(sweep: SweepResult, record: str, errors: Table, suffix: str) -> Section:
    cases = sweep.comparison.cases[sweep.comparison.cases["record"] == record]
    unit, simulated = cases["unit"].dropna().iloc[0], bool(cases["simulated"].eq(True).any())

    def leading(lines: pd.DataFrame) -> pd.DataFrame:
        return lines[[name for name, *_ in errors.rows if name in lines][:LINES_SHOWN]]

    lines, labels = leading(sweep.comparison.by_horizon(record)), ("Hours ahead", f"RMSE ({unit})")
    parts: list[str | Table | Plot] = [
        "Scores are averaged over origins; the median and range are over seeds. A failed case "
        "counts as infinitely wrong.",
        errors,
        _lines(f"horizon{suffix}", "Error against horizon.", lines, labels, simulated),
    ]
    if len(searched := sweep.convergence.join(cases["model"], how="inner")):
        lines = leading(searched.pivot_table("loss", "generation", "model", "median"))
        labels = ("Generation", f"Best validation RMSE ({unit})")
        parts.append(
            _lines(f"convergence{suffix}", "Median convergence.", lines, labels, simulated)
        )
    return Section(record, parts)


def _simulated(sweep: SweepResult) -> bool:
    return bool(sweep.table["simulated"].eq(True).any())


def _report(sweep: SweepResult) -> Report:
    compared, sections, files = sweep.comparison, list[Section](), {}
    failed = sweep.table["error"].count()
    answer = [f"{counted(len(sweep.table), 'case')} ran, and {failed:,} failed."]
    records = compared.counted.groupby("record", sort=False)
    for (record, cases), errors in zip(records, compared.errors_tables(), strict=True):
        ranked, unit = ranking(cases), cases["unit"].dropna().iloc[0]
        best = [
            f"the lowest median {name} is {figure(scores.min())} {unit}, from {scores.idxmin()}"
            for name, scores in (("RMSE", ranked["rmse_median"]), ("CRPS", ranked["crps_median"]))
        ]
        answer.append(f"On {record}, {'; '.join(best)}.")
        suffix = f"_{len(sections) + 1}" if sections else ""
        sections.append(_record_section(sweep, record, errors, suffix))
    if sections:
        sections.append(Section("Pair by pair", [ON_PAIRS, compared.pairs_table()]))
        files["sweep.tex"] = f"{compared.latex()}\n{latex(*compared.errors_tables(by_origin=True))}"
    else:
        answer.append("Nothing was measured after the origins, so there is nothing to compare.")
    sections += failures_in(compared.cases)
    return Report("Sweep", _simulated(sweep), answer, sections, [], files=files)


def _tables(sweep: SweepResult) -> dict[str, pd.DataFrame]:
    tables = {"forecasts": sweep.comparison.forecasts.reset_index(drop=True)}
    if len(sweep.comparison.counted):
        tables["pairs"] = sweep.comparison.pairs()
    return {"sweep": sweep.table} | marked(tables, _simulated(sweep))


def _summary(sweep: SweepResult) -> dict[str, Any]:
    failed = sweep.table["error"].count()
    return {"data": {"simulated": _simulated(sweep)}, "cases": len(sweep.table), "failed": failed}


SWEEP = Study(plan_sweep, _report, _tables, _summary)
