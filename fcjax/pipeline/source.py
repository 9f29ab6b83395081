"""From settings to a record and its origin. No JAX, so that a bad log is reported at once."""

import dataclasses
import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import pandas as pd

from fcjax.config import Settings, asked
from fcjax.errors import UserError
from fcjax.health.derive import to_record
from fcjax.health.description import describe
from fcjax.logs.log import Log
from fcjax.logs.reading import read_log
from fcjax.logs.settings import LogSettings
from fcjax.record import Record
from fcjax.simulate.cycle import CELLS, simulate_cycle
from fcjax.simulate.stack import simulate_stack

Data: TypeAlias = str | os.PathLike | pd.DataFrame | pd.Series | Record | None
# (what is being done, how much of it is done, out of how much)
Progress = Callable[[str, int, int], None]
# Set by no user: read the log and search as was done for the searches that format 1 stored.
AS_FORMAT_1 = "as_format_1"


def no_progress(stage: str, done: int, total: int) -> None:
    """Shows nothing."""


@dataclass(frozen=True, eq=False)
class Source:
    """A log as it was read, or a record that the user made."""

    content: Log | Record
    origin: Any = None  # what the log was read from

    @property
    def log(self) -> Log | None:
        return self.content if isinstance(self.content, Log) else None

    @property
    def files(self) -> tuple[str, ...]:
        return self.log.files if self.log else ()

    def record(self) -> Record:
        return self.content if isinstance(self.content, Record) else to_record(self.content)

    def as_logged(self) -> Record:
        """With nothing left out or corrected, so that any reading of one log gives the same."""
        if not (log := self.log):
            return self.record()
        bare = dataclasses.replace(log.settings, exclude_h=(), conditions=())
        if log.settings.exclude_h:
            return to_record(read_log(self.origin, bare))
        return to_record(dataclasses.replace(log, settings=bare))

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
    if settings.get(AS_FORMAT_1):
        given |= {"conditions": (), "step_h": given["step_h"] or 1.0}
    return LogSettings(**{name: value for name, value in given.items() if value is not None})


def read_source(settings: Settings, data: Data = None, progress: Progress = no_progress) -> Source:
    """Reads `data` or, without it, `data.path` or, without that, a simulated stack."""
    how = log_settings(settings)
    if data is not None and (keys := asked(settings, "data.path", "data.simulator")):
        raise UserError(f"The run was given data, so unset {keys[0]}.")
    if isinstance(data, Record):
        for key in set(asked(settings, "data.")) - {"data.recoveries"}:
            if settings[key] not in ((), getattr(data, key.removeprefix("data."), None)):
                raise UserError(f"A Record has been read already, so give {key} to read_record.")
        return Source(data)
    data = settings["data.path"] if data is None else data
    if data is not None:
        data = os.fspath(data) if isinstance(data, os.PathLike) else data
        return Source(read_log(data, how, lambda *sizes: progress("Reading", *sizes)), data)
    kind = settings["data.simulator"]
    if kind == "cycle":  # its log has no cell columns to count
        how = dataclasses.replace(how, cells=how.cells or CELLS)
    frame = _simulated_log(kind, how.step_h or 1.0)
    log = dataclasses.replace(read_log(frame, how), name=f"simulated {kind}", simulated=True)
    return Source(log, frame)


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
