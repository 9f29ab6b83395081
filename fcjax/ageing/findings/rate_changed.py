"""Ageing that has sped up or slowed down."""

from collections.abc import Iterator

from fcjax.ageing.result import Rates
from fcjax.data.findings import Finding
from fcjax.data.quantities import quoted_unit
from fcjax.data.record import Record


def rate_changed(past: Record, rates: Rates) -> Iterator[Finding]:
    if rates.changed_h is None or rates.before is None:
        return
    factor, unit = quoted_unit(past)
    before, now = (factor * rate.per_h for rate in (rates.before, rates.present))
    text = (
        f"Ageing {'sped up' if now > before else 'slowed'} near {rates.changed_h:,.0f} "
        f"{past.axis}: the irreversible rate was {before:.3g} {unit} before that, and is "
        f"{now:.3g} now."
    )
    yield Finding("rate_changed", rates.changed_h, None, text)
