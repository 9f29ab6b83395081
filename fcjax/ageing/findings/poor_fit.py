"""A stretch of the record that the model cannot account for."""

from collections.abc import Iterator

from fcjax.ageing.result import Rates
from fcjax.data.findings import Finding
from fcjax.data.quantities import quoted_size
from fcjax.data.record import Record


def poor_fit(past: Record, rates: Rates) -> Iterator[Finding]:
    if rates.misfit is None:
        return
    from_h, to_h, move = rates.misfit
    text = (
        f"The model fits poorly, most of all from {from_h:,.0f} to {to_h:,.0f} {past.axis}, where "
        f"the level gets {quoted_size(past, move)} {'worse' if move > 0 else 'better'} than at the "
        "usual rate. The intervals are wider for it. If you know the cause, leave those hours out "
        "with data.exclude_h, or name its column in data.conditions."
    )
    yield Finding("poor_fit", from_h, None, text)
