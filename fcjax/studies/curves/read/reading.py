"""A stack's polarisation curves, wherever they are kept."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fcjax.data.curve import Curve, Curves
from fcjax.data.health.derive import to_record
from fcjax.data.logs.formats.sources import LogSource
from fcjax.data.logs.log import Log
from fcjax.data.logs.reading import read_log
from fcjax.data.logs.settings import LogSettings
from fcjax.data.record import Record
from fcjax.errors import UserError
from fcjax.studies.curves.read.cells import reconciled
from fcjax.studies.curves.read.files import read_curve_files

_MIN_RUN_H = 2.0  # between two curves; with less, the log left out the ageing


def read_curves(
    source: LogSource, ages_h: Sequence[float] = (), stack_name: str | None = None, **settings: Any
) -> Curves:
    """Reads polarisation curves from their own files, or finds them inside a log.

    Args:
        source: A file, folder, glob or DataFrame.
        ages_h: The age of each curve, in the files' natural order, where no column gives it.
        stack_name: Which stack to read, where `source` holds several.
        **settings: The `data` settings without their prefix, such as `cells=10`.

    Returns:
        The curves, by rising age.

    Example:
        >>> from fcjax import simulate_curves
        >>> read_curves(simulate_curves(3, hours=1000)[0]).ages_h.tolist()
        [0.0, 500.0, 1000.0]
    """
    how = LogSettings(**settings)
    found = read_curve_files(source, how, ages_h, stack_name)
    return found or all_curves_in(read_log(source, how), ages_h)[0]


def all_curves_in(log: Log, ages_h: Sequence[float] = ()) -> tuple[Curves, Record | None]:
    """The curves of a log that must have some; and its record, where it gives one."""
    try:
        record = to_record(log)
    except UserError:
        record = None
    found = curves_in(log, record, ages_h=ages_h)
    if found is None:
        raise UserError(
            f"No polarisation curve was found in {log.name}. Inside a log, a curve is a one-way "
            "sweep through 6 currents or more, over 60 % of its highest, that takes from a minute "
            "to 8 hours and is no part of the load cycle. Save the curves as files of their own, "
            "or use fcjax inspect to see what was read."
        )
    return found, record


def curves_in(
    log: Log, record: Record | None, as_of_h: float = np.inf, ages_h: Sequence[float] = ()
) -> Curves | None:
    """The curves that were over by `as_of_h`, aged in hours under load. None without any."""
    settings, channels = log.settings, log.channels
    curves = log.sweeps.curves(as_of_h if as_of_h <= log.last_h else np.inf)
    curves = [c for c in curves if not settings.excludes(c.age_h)]
    if not curves or log.axis != "h":
        return None
    times_h = np.array([curve.age_h for curve in curves])
    if len(ages_h) and len(ages_h) != len(curves):
        raise UserError(
            f"polarisation.ages_h has {len(ages_h)} ages, but {log.name} holds {len(curves)} "
            f"curves, at {', '.join(f'{time_h:.0f}' for time_h in times_h[:20])} h. Unset it."
        )
    ages, how = (ages_h, "from polarisation.ages_h") if len(ages_h) else _ages_at(times_h, record)
    notes = [f"The ages of the polarisation curves are {how}."]
    if record and len(effect := (known := record.as_of(as_of_h)).condition_effect):
        volts = effect.take(known.row_at(times_h), mode="clip")
        curves = list(map(_lowered, curves, volts))
        notes.append(
            "The curves are corrected to the conditions that run now, as health is, by up to "
            f"{1e3 * np.abs(volts).max():.0f} mV."
        )
    offset_h = settings.age_offset_h or 0.0
    aged = [replace(c, age_h=float(age + offset_h)) for c, age in zip(curves, ages, strict=True)]
    resistance = log.sweeps.resistance_name
    found = Curves(
        sorted(aged, key=lambda curve: curve.age_h),
        log.current_unit,
        tuple(channels.rows_of("cell")),
        settings.cells,
        record.area_cm2 if record else settings.area_cm2,
        resistance,
        log.units.get(resistance) or resistance,
        log.name,
        log.files,
        tuple(notes),
        log.simulated,
        age_offset_h=offset_h,
    )
    return reconciled(found, channels.names[0])


def _lowered(curve: Curve, volts: float) -> Curve:
    """The curve with `volts` taken off at every current, and off each cell in proportion."""
    cells = curve.cell_voltages
    if cells.size:
        cells = cells - volts * np.nan_to_num(np.median(cells / curve.voltage, axis=1))[:, None]
    return replace(curve, voltage=curve.voltage - volts, cell_voltages=cells)


def _ages_at(times_h: np.ndarray, record: Record | None) -> tuple[Sequence[float], str]:
    """The stack's ages at these times of its log, and words for what they count."""
    if record is not None:
        rows = np.minimum(record.row_at(times_h), len(record) - 1)
        within = np.clip(times_h - record.time_h[rows], 0, record.load_h[rows])
        run_h = record.operating_h[rows] + within
        if len(run_h) < 2 or np.median(np.diff(run_h)) > _MIN_RUN_H:
            return run_h.tolist(), "hours under load"
    return times_h.tolist(), "hours on the log's clock, as it holds little else"
