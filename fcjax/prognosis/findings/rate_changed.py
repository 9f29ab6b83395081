"""Ageing that has sped up or slowed down."""

from collections.abc import Iterator

from fcjax.ageing.result import Rates
from fcjax.ageing.units import quoted_unit
from fcjax.findings import Finding
from fcjax.record import Record


def rate_changed(past: Record, rates: Rates) -> Iterator[Finding]:
    if rates.changed_h is None or rates.early is None:
        return
    factor, unit = quoted_unit(past)
    early, now = (factor * rate.per_h for rate in (rates.early, rates.present))
    text = (
        f"Ageing {'sped up' if now > early else 'slowed'} near {rates.changed_h:,.0f} "
        f"{past.axis}: the irreversible rate was {early:.3g} {unit} over the first half of the "
        f"test, and is {now:.3g} now."
    )
    yield Finding("rate_changed", rates.changed_h, None, text)
