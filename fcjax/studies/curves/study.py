"""The study of polarisation curves, and what curves add to another study's outputs.

The page and the tables are imported only in a run that has curves.
"""

from typing import TYPE_CHECKING, Any

import pandas as pd

from fcjax.report.content import Report
from fcjax.studies.common.study import Study
from fcjax.studies.curves.run import CurveStudy, plan_curves

if TYPE_CHECKING:
    from fcjax.studies.curves.analyse.analysis import Polarisation


def report_on(found: "Polarisation", beside: Report | None = None) -> Report:
    from fcjax.studies.curves.page import curve_report

    return curve_report(found, beside)


def summary_on(found: "Polarisation | None") -> dict[str, Any]:
    if found is None:
        return {"polarisation": None}
    from fcjax.studies.curves.tables import curve_summary

    return {"polarisation": curve_summary(found)}


def tables_on(found: "Polarisation | None") -> dict[str, pd.DataFrame]:
    if found is None:
        return {}
    from fcjax.studies.curves.tables import curve_table

    return {"polarisation": curve_table(found)}


def _study_summary(study: CurveStudy) -> dict[str, Any]:
    found = study.polarisation
    data = {key: getattr(found.curves, key) for key in ("name", "simulated", "cells", "area_cm2")}
    return {"data": data, "notes": found.notes, **summary_on(found)}


POLARISATION = Study(
    plan_curves,
    lambda study: report_on(study.polarisation),
    lambda study: tables_on(study.polarisation),
    _study_summary,
)
