"""What both papers' pages share: the protocols side by side, and a verdict on each claim."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from fcjax.config.settings import Settings
from fcjax.data.quantities import counted, figure
from fcjax.data.schedule import schedule_of
from fcjax.papers.records import PROTOCOLS, Records
from fcjax.papers.settings import PaperSettings
from fcjax.report.content import Report, Section, Table
from fcjax.report.latex import latex
from fcjax.studies.common.resume import Planner
from fcjax.studies.common.source import data_summary
from fcjax.studies.common.study import Study, marked

HEADINGS = dict(zip(PROTOCOLS, ("Paper's protocol (sees its future)", "Leak-free"), strict=True))
ENOUGH_SEEDS = 5
# Bounds a ratio, so that a forecast that ran away counts against its model and leaves a mean.
LARGEST_RATIO = 1000.0
HOLDS, FAILS, OPEN = "holds", "does not hold", "not shown"
HOW_SHOWN = "A table's cell is the median over the seeds, with their range."
HOW_JUDGED = (
    "Each figure is a geometric mean, with its 95 % interval over the seeds. A claim holds if the "
    "whole interval is under its limit, and does not hold if all of it is above. The intervals "
    "cover the seeds' luck on this record, and say nothing of other stacks."
)


class Claim(NamedTuple):
    """That `values`, whose index has the levels `protocol` and `seed`, are under `limit`."""

    text: str
    measure: str
    values: pd.Series
    limit: float = 1.0


def judged(claims: Sequence[Claim]) -> pd.DataFrame:
    """A row for each claim and protocol, with Student's interval over the seeds and a verdict."""
    rows = []
    for text, measure, values, limit in claims:
        logs = np.log(values.clip(1 / LARGEST_RATIO, LARGEST_RATIO))
        for protocol in PROTOCOLS:
            by_seed = logs.xs(protocol, level="protocol").groupby("seed").mean()
            margin = stdtrit(len(by_seed) - 1, 0.975) * by_seed.sem()
            value, low, high = np.exp(by_seed.mean() + np.array([0, -margin, margin]))
            verdict = HOLDS if high < limit else FAILS if low > limit else OPEN
            rows.append((text, measure, limit, protocol, value, low, high, verdict))
    columns = ["claim", "measure", "limit", "protocol", "value", "low", "high", "verdict"]
    return pd.DataFrame(rows, columns=columns)


def with_interval(row: Any) -> str:
    """The figure in a row of `judged`. One seed gives no interval."""
    interval = f" ({figure(row.low)} to {figure(row.high)})" if np.isfinite(row.low) else ""
    return figure(row.value) + interval


def claims_table(verdicts: pd.DataFrame, in_console: bool = False) -> Table:
    rows = [
        [
            f"{claim}: {measure} is under {limit:g}",
            *(f"{row.verdict.capitalize()}: {with_interval(row)}" for row in both.itertuples()),
        ]
        for (claim, measure, limit), both in verdicts.groupby(
            ["claim", "measure", "limit"], sort=False
        )
    ]
    return Table(["Claim", *HEADINGS.values()], rows, in_console)


def sentence_on(verdicts: pd.DataFrame, measure: str) -> str:
    """One measure under both protocols."""
    paper, leak_free = map(with_interval, verdicts[verdicts["measure"] == measure].itertuples())
    return (
        f"{measure[0].upper()}{measure[1:]} is {leak_free} leak-free, and {paper} under the "
        "paper's protocol, which sees its future."
    )


def median_and_range(values: pd.Series) -> str:
    low, middle, high = map(figure, (values.min(), values.median(), values.max()))
    return middle if low == high else f"{middle} ({low}–{high})"


def side_by_side(
    scores: pd.DataFrame,
    by: Mapping[str, str],
    column: str,
    published: tuple[str, Mapping[tuple, Any]] | None = None,
) -> Table:
    """The median and range of `column` under each protocol.

    `by` maps the headings of the first columns to the columns of `scores` that make the rows.
    `published` is a last column's heading, and the paper's figure for each row that has one.
    """
    rows = []
    for key, group in scores.groupby(list(by.values()), sort=False):
        cells = [median_and_range(group[column][group["protocol"] == one]) for one in PROTOCOLS]
        rows.append([*key, *cells, *([str(published[1].get(key, ""))] if published else [])])
    return Table([*by, *HEADINGS.values(), *([published[0]] if published else [])], rows)


def _table_files(sections: Sequence[Section], simulated: bool) -> dict[str, str]:
    """Each table as a CSV file that is named for its section, and all of them in paper.tex."""
    files, texts = {}, []
    for section in sections:
        tables = [part for part in section.parts if isinstance(part, Table)]
        name = re.sub(r"\W+", "-", section.title.lower()).strip("-")
        frames = {
            f"paper-tables/{name}-{number}.csv": pd.DataFrame(table.rows, columns=table.header)
            for number, table in enumerate(tables, 1)
        }
        for path, frame in marked(frames, simulated).items():
            files[path] = frame.to_csv(index=False, lineterminator="\n")
        if tables:
            title = f"{section.title} (simulated data)" if simulated else section.title
            texts.append(f"\\section*{{{title}}}\n{latex(*tables)}")
    return {**files, "paper.tex": "\n".join(texts)}


def paper_report(
    title: str,
    settings: Settings,
    records: Records,
    answer: Sequence[str],
    sections: Sequence[Section],
    notes: Sequence[str],
) -> Report:
    seeds = PaperSettings(settings).seeds
    basis = f"That rests on {counted(seeds, 'seed')}."
    if seeds < ENOUGH_SEEDS:
        basis += f" A verdict needs {ENOUGH_SEEDS} or more: raise paper.seeds."
    return Report(
        f"{title} on {records.first.name}",
        records.simulated,
        [*answer, basis],
        sections,
        [HOW_SHOWN, *notes, *records.source.notes(records.first)],
        files=_table_files(sections, records.simulated),
    )


def paper_study(
    plan: Planner,
    report: Callable[[Any], Report],
    tables: Callable[[Any], dict[str, pd.DataFrame]],
) -> Study:
    """`tables` must give `claims`, from `judged`. The outcome must have its `records`."""

    def summary(result: Any) -> dict[str, Any]:
        source, record = result.records.source, result.records.first
        recoveries_h = schedule_of(record, record.end_h, result.settings.data.recoveries).past_h
        return {
            "data": data_summary(source, record, recoveries_h),
            "claims": tables(result)["claims"].to_dict("records"),
        }

    return Study(
        plan, report, lambda result: marked(tables(result), result.records.simulated), summary
    )
