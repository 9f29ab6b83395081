"""A shift of level that is neither ageing nor a recovery."""

from collections.abc import Iterator

from fcjax.ageing.result import Rates
from fcjax.ageing.transients import LONGEST_DIP_H
from fcjax.data.findings import Finding
from fcjax.data.quantities import quoted_size
from fcjax.data.record import Record

MOST_NAMED = 3
PARTLY = 0.8  # with less than this share left, it has healed in part


def step(past: Record, rates: Rates) -> Iterator[Finding]:
    shifts = sorted(rates.events.shifts, key=lambda shift: -abs(shift.size))
    clock = " on the log's clock" if past.in_a_cycle else ""  # where the age is far from it
    for shift in shifts[:MOST_NAMED]:
        how = f"over about {shift.ramp_h:g} {past.axis}" if shift.ramp_h else "at once"
        if not shift.left:
            since = (
                f"That goes again after about {shift.lasts_h:,.0f} {past.axis}, and is in no rate."
            )
        elif past.end_h - shift.time_h < LONGEST_DIP_H:
            since = "It is too early to tell whether that will stay. It is in no rate."
        elif shift.size < 0 and rates.maybe_reversible:
            since = "That is in no rate, but the intervals allow for its having been a recovery."
        elif shift.left / shift.size < PARTLY:
            since = f"The {quoted_size(past, shift.left)} that stay count in the present level, "
            since += "and in no rate."
        else:
            since = "That counts in the present level, and in no rate."
        more = f" The record has {len(shifts)} such shifts." * (len(shifts) > MOST_NAMED)
        text = (
            f"At {shift.time_h:,.6g} {past.axis}{clock} the level got "
            f"{quoted_size(past, shift.size)} "
            f"{'worse' if shift.size > 0 else 'better'} {how}, for no reason that the log shows. "
            f"{since}{more * (shift is shifts[0])}"
        )
        yield Finding("step", shift.time_h, None, text)
