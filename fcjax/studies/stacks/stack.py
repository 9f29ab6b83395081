"""A fleet's stacks: where each is, its own settings, and its reading. No JAX, for the workers."""

import contextlib
import dataclasses
import os
import threading
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fcjax.ageing.life.result import end_of_life
from fcjax.ageing.paths import read_prior
from fcjax.ageing.status import status_at
from fcjax.config.resolve import read_setting, without
from fcjax.config.settings import Settings
from fcjax.config.values import yes_or_no
from fcjax.data.logs.fleets import split_by_stack, stack_paths
from fcjax.data.logs.formats.sources import find_files
from fcjax.data.record import Record
from fcjax.errors import UserError, suggestion
from fcjax.runtime.workdir import BOOKMARKS, plain
from fcjax.studies.common.history import RunHistory
from fcjax.studies.common.identity import identity_of, short_hash
from fcjax.studies.common.same_data import (
    Extent,
    about_log,
    bookmarks_in,
    extent_of,
    is_same_stack,
    keep_bookmark,
)
from fcjax.studies.common.source import (
    Data,
    Inputs,
    LoadedData,
    changes_h,
    log_settings,
    one_log,
    read_source,
    refuse_beside,
)
from fcjax.studies.stacks.failures import Service
from fcjax.studies.stacks.member import member_of
from fcjax.studies.stacks.settings import FleetSettings, plans_a_duty
from fcjax.studies.stacks.stack_table import by_stack, cause_of_failure, read_stack_table
from fcjax.studies.stacks.trials import read_trial, trial_for

MOST_STACKS = 20_000


@dataclass(frozen=True, eq=False)
class Stack:
    name: str
    data: Data
    settings: Settings
    group: str | None = None
    finished: bool = False  # it ran before the others, so all of it is known at any origin
    failed: str | None = None  # the cause for which it was taken out at the end of its log
    # Where the run has a workdir: that, a hash of our code, and what was last read of its log.
    workdir: Path | None = None
    code: str = ""
    extent: Extent | None = None

    @property
    def bookmark(self) -> Path | None:
        """A second reading, at the fleet's rated current, has one of its own."""
        suffix = ".rated" * bool(self.settings.data.reference_current)
        return self.workdir and self.workdir / BOOKMARKS / f"{_file_stem(self.name)}{suffix}.npz"

    def source(self, settings: Settings) -> LoadedData:
        path = self.bookmark
        bookmarks = bookmarks_in([path], self.code, [self.extent]) if path else None
        return read_source(settings, self.data, bookmarks=bookmarks)

    def origin_h(self, record: Record) -> float:
        asked_h = None if self.finished else self.settings.forecast.origin_h
        return record.end_h if asked_h is None else min(record.on_grid(asked_h), record.end_h)

    @property
    def files(self) -> list[Path]:
        with contextlib.suppress(UserError):  # reading it says why
            return find_files(self.data)[0] if isinstance(self.data, str | os.PathLike) else []
        return []

    def dependencies(self) -> list[Any]:
        """All that its reading depends on. Files are known without opening them."""
        stats = {str(file.resolve()): file.stat() for file in self.files}
        files = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats.items()]
        about = self.name, self.group, self.finished, self.failed, plans_a_duty(self.settings)
        prior = self.settings.life.prior
        return [
            files or self.data,
            about,
            prior and read_prior(prior).kinds,
            identity_of(self.settings),
            self.settings.data.changes,
        ]


def _file_stem(name: str) -> str:
    return f"stack-{short_hash({'stack': name})}"


def _simulated() -> dict[str, tuple[Data, str | None]]:
    from fcjax.simulate.stack import simulate_stack  # slow to import

    return {
        f"{design}{number}": (
            simulate_stack(hours, seed, rate_uv_per_h=rate + 2 * number)[0],
            design,
        )
        for first, (design, rate) in enumerate((("A", 18), ("B", 34)))
        for number, hours in enumerate((3500, 2500, 800), 1)
        for seed in [3 * first + number]
    }


def stacks_of(settings: Settings, data: Inputs, history: RunHistory | None = None) -> list[Stack]:
    """A stack that the `history` knows may have gone. That is news, and no mistake."""
    refuse_beside(data, settings, "data.path")
    data = settings.data.path if data is None else data
    listed = FleetSettings(settings).stacks
    table = Path(listed).expanduser() if listed else None
    rows = read_stack_table(table) if table else {}
    shared = without(settings, "fleet.", "data.path")
    found: Mapping[str, tuple[Data, str | None]]
    if data is None:
        found = _simulated()
    elif isinstance(data, Mapping):
        found = {str(name): (log, None) for name, log in data.items()}
        if twice := [name for name, count in Counter(map(str, data)).items() if count > 1]:
            raise UserError(f"Two stacks of the fleet are named {twice[0]}. Rename one.")
    elif (settings.data.stack or "none") != "none" and not isinstance(data, Record | pd.Series):
        found = split_by_stack(data, log_settings(settings))
        shared |= {"data.stack": "none", "data.sheet": None, "data.decimal": None}
    elif isinstance(data, str | os.PathLike):
        found = {name: (path, None) for name, path in stack_paths(data, table).items()}
    else:
        found = {}
    if settings.preset == "duty" and not found:  # one log is a campaign too
        found = {"test": (one_log(data), None)}
    history = history or RunHistory()
    if not 1 + (settings.preset == "fleet" and not history.updates) <= len(found) <= MOST_STACKS:
        raise UserError(
            f"A fleet has from 2 to {MOST_STACKS:,} stacks, and this has {max(len(found), 1):,}. "
            "Give a folder or glob of logs, or name in data.stack the column that tells the stacks "
            "of one table apart."
        )
    rows = by_stack(rows, found)
    for key, names in (
        ("fleet.stacks", rows),
        ("fleet.reports", FleetSettings(settings).reports or ()),
    ):
        for name in (
            name for name in names if not (name in (*found, "all") or history.answer(name))
        ):
            raise UserError(
                f"The fleet has no stack {name!r}.{suggestion(name, found)} Add its log, or take "
                f"it out of {key}."
            )
    stacks = []
    for name, (log, group) in found.items():
        row = {key: value for key, value in rows.get(name, {}).items() if value}
        try:
            own = {key: read_setting(key, value) for key, value in row.items() if "." in key}
            finished = yes_or_no(row.get("finished", False))
        except UserError as error:
            raise UserError(f"For the stack {name} in fleet.stacks, {error}") from None
        except ValueError:
            raise UserError(
                f"For the stack {name} in fleet.stacks, `finished` is yes or no, "
                f"not {row['finished']!r}."
            ) from None
        about = row.get("group", group), finished, cause_of_failure(row.get("failed", ""))
        last = history.answer(name)
        stacks.append(Stack(name, log, shared | own, *about, extent=last.extent if last else None))
    return stacks


def with_bookmarks(stacks: list[Stack], workdir: Path | None, code: str) -> list[Stack]:
    """Those of stacks that have left the fleet are removed."""
    if workdir is None:
        return stacks
    stems = {_file_stem(stack.name) for stack in stacks}
    for path in (workdir / BOOKMARKS).glob("stack-*.npz"):
        if path.name.partition(".")[0] not in stems:
            path.unlink()
    return [dataclasses.replace(stack, workdir=workdir, code=code) for stack in stacks]


def end_with_parent(parent: int) -> None:
    """Run in each worker, which would otherwise wait for more work after its parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def read_numbered(index: int, stack: Stack) -> tuple[int, dict[str, Any]]:
    return index, read_stack(stack)


def _followed(stack: Stack, source: LoadedData, record: Record) -> dict[str, Any]:
    """What the fleet's history has to know of a log."""
    if stack.bookmark is None:
        return about_log(source, record)
    keep_bookmark(source, stack.bookmark)
    changed = bool(stack.extent and not is_same_stack(source, stack.extent))
    return about_log(source, record) | {"extent": extent_of(source), "past_changed": changed}


def _service(stack: Stack, past: Record, is_whole: bool) -> Service:
    cause = stack.failed if is_whole else None
    age_h = past.age_offset_h + past.run_h
    return Service(past.age_offset_h, age_h, cause, not (cause or stack.finished))


def read_stack(stack: Stack) -> dict[str, Any]:
    """The stack as of the origin, as plain data; or the reason why it cannot be read."""
    settings, known = stack.settings, {}
    try:
        source = stack.source(settings)
        record = source.record()
        origin_h = stack.origin_h(record)
        if settings.preset == "duty":
            return read_trial(stack.name, settings, source.log, record, origin_h)
        # An early failure counts, though its log may be too short for a rate.
        known = {"service": _service(stack, record.before(origin_h), origin_h >= record.end_h)}
        status = status_at(
            record,
            origin_h,
            settings.data.recoveries,
            settings.life.initial,
            changes_h(settings, record),
            settings.life.prior,
        )
        limits = end_of_life(status, settings.life.losses_percent, settings.life.threshold)
        member = member_of(stack.name, stack.group, status, list(limits))
        reading = {**dataclasses.asdict(member), "log": _followed(stack, source, record)}
        reading["service"] = _service(stack, status.past, origin_h >= record.end_h)
        if plans_a_duty(settings):
            reading["trial"] = vars(trial_for(stack.name, settings, source.log, status))
        return plain(reading)
    except Exception as error:  # whatever is wrong with one log, the others go on
        return {"error": str(error) if isinstance(error, UserError) else repr(error), **known}
