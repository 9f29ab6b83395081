"""A cell that ages far faster than the rest of its stack."""

from collections.abc import Iterator

import numpy as np

from fcjax.ageing.result import Rates
from fcjax.data.findings import Finding
from fcjax.data.record import Record, one_of

# It ages this many times as fast as the median cell, by this many standard errors, and has lost
# this much more for it.
TIMES, CLEARLY, LEAST_UV = 2.0, 5.0, 2000.0
MOST_NAMED = 3


def cell_faster(past: Record, rates: Rates) -> Iterator[Finding]:
    cells = rates.cell_uv_per_h
    for name in sorted(cells, key=cells.__getitem__, reverse=True)[
        : min(MOST_NAMED, len(cells) // 2)
    ]:
        usual = float(np.median([rate for other, rate in cells.items() if other != name]))
        least = max(
            (TIMES - 1) * abs(usual), CLEARLY * rates.cell_errors[name], LEAST_UV / past.run_h
        )
        if cells[name] - usual > least:
            text = (
                f"{name} ages at {cells[name]:.3g} µV/{one_of(past.axis)}, where the median of the "
                f"other cells is {usual:.3g}. life.cell_threshold gives the life of the first cell."
            )
            yield Finding("cell_faster", float(past.time_h[0]), name, text)
