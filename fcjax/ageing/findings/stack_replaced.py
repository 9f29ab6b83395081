"""A new stack that took the place of the one with which the log began."""

from collections.abc import Iterator

from fcjax.ageing.result import Rates
from fcjax.data.findings import Finding
from fcjax.data.record import Record


def stack_replaced(past: Record, rates: Rates) -> Iterator[Finding]:
    if rates.events.earlier is None:
        return
    pattern = ", with a new pattern among the cells" * (len(past.cell_voltages) > 2)
    text = (
        f"After the stop that ended at {past.time_h[0]:,.6g} {past.axis}, the level is back to "
        f"that of a new stack{pattern}. The age, loss, rates and life are the new stack's."
    )
    yield Finding("stack_replaced", float(past.time_h[0]), None, text)
