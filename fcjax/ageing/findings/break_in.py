"""A new stack that gained before it began to age."""

from collections.abc import Iterator

from fcjax.ageing.result import Rates
from fcjax.data.findings import Finding
from fcjax.data.record import Record


def break_in(past: Record, rates: Rates) -> Iterator[Finding]:
    if rates.break_in_end_h is None or rates.break_in_gain is None:
        return
    gain = f"{rates.break_in_gain:.3g} {past.unit}".strip()
    end = f"{rates.break_in_end_h:,.0f} {past.axis}"
    if rates.break_in_end_h < past.end_h:
        told = f"The stack broke in until {end}, and improved by {gain}."
    else:
        told = f"The stack is still breaking in, and should improve by {gain} in all by {end}."
    text = f"{told} That gain is in no rate, and loss is counted from the broken-in level."
    yield Finding("break_in", float(past.time_h[0]), None, text)
