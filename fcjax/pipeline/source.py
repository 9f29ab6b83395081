"""From settings to a record and its origin. No JAX, so that a bad log is reported at once."""

import dataclasses
import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import pandas as pd

from fcjax.config import Settings
from fcjax.data.logs import Log, LogSettings, describe, read_log, to_record
from fcjax.data.record import Record
from fcjax.data.simulate.cycle import CELLS, simulate_cycle
from fcjax.data.simulate.stack import simulate_stack
from fcjax.errors import UserError

Data: TypeAlias = str | os.PathLike | pd.DataFrame | Record | None
# (what is being done, how much of it is done, out of how much)
Progress = Callable[[str, int, int], None]


def no_progress(stage: str, done: int, total: int) -> None:
    """Shows nothing."""


@dataclass(frozen=True, eq=False)
class Source:
    """A log as it was read, or a record that the user made."""

    content: Log | Record
    simulated: bool

    @property
    def log(self) -> Log | None:
        return self.content if isinstance(self.content, Log) else None

    @property
    def files(self) -> tuple[str, ...]:
        return self.log.files if self.log else ()

    def record(self, as_of_h: float | None = None) -> Record:
        """Choices that need statistics, such as the reference current, stop at `as_of_h`."""
        if isinstance(self.content, Record):
            return self.content if as_of_h is None else self.content.as_of(as_of_h)
        return to_record(self.content, as_of_h)

    def notes(self, record: Record) -> list[str]:
        """What was inferred, and what was set aside."""
        return [*self.log.notes, *describe(self.log, record)] if self.log else []


def _simulated_log(kind: str, step_h: float) -> pd.DataFrame:
    if kind == "cycle":
        return simulate_cycle()[0]
    record, _ = simulate_stack(step_h=min(max(step_h, 0.01), 1.0))
    sensors = dict(record.sensors)
    return pd.DataFrame(
        {
            "Time (h)": record.time_h,
            "Stack voltage (V)": record.values,
            "Current (A)": sensors.pop("current"),
            **{f"{name} (V)": column for name, column in record.cell_voltages.items()},
            **sensors,
        }
    )


def log_settings(settings: Settings) -> LogSettings:
    given = {
        field.name: settings[f"data.{field.name}"] for field in dataclasses.fields(LogSettings)
    }
    return LogSettings(**{name: value for name, value in given.items() if value is not None})


def read_source(settings: Settings, data: Data = None, progress: Progress = no_progress) -> Source:
    """Reads `data` or, without it, `data.path` or, without that, a simulated stack."""
    how = log_settings(settings)
    if isinstance(data, Record):
        return Source(data, data.simulated)
    data = settings["data.path"] if data is None else data
    if data is None:
        if settings["data.simulator"] == "cycle":  # its log has no cell columns to count
            how = dataclasses.replace(how, cells=how.cells or CELLS)
        log = read_log(_simulated_log(settings["data.simulator"], how.step_h), how)
        return Source(
            dataclasses.replace(
                log, name=f"simulated {settings['data.simulator']}", simulated=True
            ),
            True,
        )
    source = data if isinstance(data, pd.DataFrame) else os.fspath(data)
    return Source(
        read_log(source, how, lambda done, total: progress("Reading", done, total)), False
    )


def choose_origin(record: Record, origin_h: float | None, train_fraction: float) -> float:
    if origin_h is None:
        rows = round(train_fraction * len(record))
        return float(record.time_h[rows]) if rows < len(record) else record.end_h
    if (
        not record.time_h[0] < origin_h
        or record.on_grid(origin_h) > record.end_h + record.step_h / 2
    ):
        raise UserError(
            f"forecast.origin_h is {origin_h:g} h, but the record runs from {record.time_h[0]:g} "
            f"to {record.end_h:g} h."
        )
    return record.on_grid(origin_h)


def fingerprint(record: Record) -> str:
    """A hash of all that a result depends on. A file's name and form are no part of it."""
    digest = hashlib.sha256(repr((record.unit, record.cells, record.simulated)).encode())
    columns = {**record.sensors, **record.cell_voltages}
    digest.update(repr(list(columns)).encode())
    for array in (record.time_h, record.values, record.load_h, record.rests_h, *columns.values()):
        # Rounded, since the order of a sum may change its last bits.
        digest.update(array.astype("float32").tobytes())
    return digest.hexdigest()
