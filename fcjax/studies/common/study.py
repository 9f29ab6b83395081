"""What a study provides: how it is planned, and what it shows."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fcjax.report.content import Report
from fcjax.studies.common.news import Answer
from fcjax.studies.common.resume import Planner


@dataclass(frozen=True)
class Study:
    """A planner, and functions of the outcome of the run that it plans."""

    plan: Planner
    report: Callable[[Any], Report]
    tables: Callable[[Any], dict[str, pd.DataFrame]]  # by the name of each one's CSV file
    summary: Callable[[Any], dict[str, Any]]
    # Writes any further pages, given also the whole summary and the workdir.
    write_pages: Callable[[Any, dict[str, Any], Path], None] = lambda *_: None
    # From the part of the outcome that is known early: the answer to print at once.
    early_answer: Callable[[Any], Report | None] = lambda _: None
    # From an outcome or its early part: each stack's answer for the history, by the stack's name.
    answers: Callable[[Any], dict[str, Answer | str]] | None = None
    follows_log: bool = False  # whether its planner takes the `workdirs` in which it may go on


def marked(tables: dict[str, pd.DataFrame], simulated: bool) -> dict[str, pd.DataFrame]:
    """The tables, each with a last column `simulated` if their data is simulated."""
    return {name: t.assign(simulated=True) if simulated else t for name, t in tables.items()}
