"""The outputs on polarisation curves. Their modules load only in a run that has some."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from fcjax.report.content import Report

if TYPE_CHECKING:
    from fcjax.curves.analyse.analysis import Polarisation


def report_on(found: "Polarisation", beside: Report | None = None) -> Report:
    from fcjax.report.curves.section import curve_report

    return curve_report(found, beside)


def summary_on(found: "Polarisation | None") -> dict[str, Any]:
    if found is None:
        return {"polarisation": None}
    from fcjax.report.curves.outputs import curve_summary

    return {"polarisation": curve_summary(found)}


def tables_on(found: "Polarisation | None") -> dict[str, pd.DataFrame]:
    if found is None:
        return {}
    from fcjax.report.curves.outputs import curve_table

    return {"polarisation": curve_table(found)}
