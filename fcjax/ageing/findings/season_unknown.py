"""A log from the field that shows neither the weather nor a whole round of the seasons."""

from collections.abc import Iterator

from fcjax.ageing.result import Rates
from fcjax.data.findings import Finding
from fcjax.data.record import YEAR_H, Record

FROM_YEARS, UNTIL_YEARS = 0.08, 1.25


def season_unknown(past: Record, rates: Rates) -> Iterator[Finding]:
    years = (past.end_h - past.time_h[0]) / YEAR_H
    if past.season and FROM_YEARS < years < UNTIL_YEARS:
        text = (
            f"Health is corrected for no temperature, and {12 * years:.0f} months cannot tell the "
            "season from ageing. The intervals allow for one. Log the coolant's temperature, or "
            "wait for the second year."
        )
        yield Finding("season_unknown", float(past.time_h[0]), None, text)
