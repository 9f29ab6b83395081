"""A test that has not yet run long enough to show its irreversible rate."""

from collections.abc import Iterator

from fcjax.ageing.result import Rates
from fcjax.data.findings import Finding
from fcjax.data.record import Record

# A longer test whose rate cannot be told from zero has shown that the stack hardly ages.
LONG_TEST_H = 1000.0


def too_short(past: Record, rates: Rates) -> Iterator[Finding]:
    rate, length = rates.irreversible, f"{past.run_h:,.4g} {past.axis}"
    if rates.maybe_reversible:
        text = (
            f"The test is too short to tell lasting loss from reversible: its {length} under "
            f"load hold {'one recovery' if len(rates.recoveries) else 'no recovery'}, and much "
            "of the fall may come back. Run on through two long rests."
        )
    elif rate.low < 0 < rate.high and rates.present.low <= 0 and past.run_h < LONG_TEST_H:
        text = (
            f"After {length} under load, the irreversible loss cannot be told from zero. Either "
            "the stack hardly ages, or the test is too short for a rate."
        )
    else:
        return
    yield Finding("too_short", float(past.time_h[0]), None, text)
