"""Plans a run so that it goes on: with a stored search, from any release, or as its log grows."""

import contextlib
import functools
import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fcjax.config.resolve import read_setting
from fcjax.config.settings import Settings
from fcjax.data.record import Record
from fcjax.errors import UserError
from fcjax.runtime.devices import from_everyone, is_chief
from fcjax.runtime.progress import Progress
from fcjax.runtime.workdir import Marker, read_marker
from fcjax.studies.common.identity import Identity, digest, settings_that_matter, short_hash
from fcjax.studies.common.same_data import (
    Extent,
    extent_of,
    has_grown_from,
    input_digest,
    is_same_stack,
)
from fcjax.studies.common.source import Inputs, LoadedData


@dataclass(frozen=True, eq=False)
class PlannedRun:
    """A run whose input is read and checked, and that has yet to write anything."""

    settings: Settings
    identity: Identity
    files: Sequence[str]
    execute: Callable[[Path | None], Any]  # from the workdir to the outcome
    searched: Sequence[LoadedData] = ()  # what its searches, if it has any, are scored on
    # Whether the searches stored in a workdir get the same losses on this run's data.
    repeats_losses: Callable[[Path], bool] = lambda workdir: False
    early: Any = None  # the part of the outcome that is known already
    growing: LoadedData | None = None  # its log, if a longer one may go on in its workdir
    follows: Marker | None = None  # the stored run, on the same log or less of it, that it takes up

    @functools.cached_property
    def input_digests(self) -> list[str]:
        return list(dict.fromkeys(map(input_digest, self.searched)))

    @property
    def marker(self) -> Marker:
        settings, extent = settings_that_matter(self.settings), None
        if self.growing:
            extent = extent_of(self.growing)
        return Marker(self.identity, settings, self.input_digests, extent=extent)

    def new_workdir(self, under: Path, preset: str) -> Path:
        """Named for its settings and data, unless that one has gone on with a longer log."""
        name = f"{preset}-{short_hash(self.identity)}"
        for number in itertools.count(1):
            folder = under / (name if number == 1 else f"{name}-{number}")
            marker = read_marker(folder)
            if not (marker and marker.extent and marker.identity != self.identity):
                break
        return folder


Planner = Callable[[Settings, Inputs, Progress], PlannedRun]


def _began_with(marker: Marker, data: Inputs) -> dict[str, Any]:
    """The stored search's settings. Formats 1 and 2 stored only those that the user changed."""
    if marker.format > 1:
        return marker.settings
    then: dict[str, Any] = {"data.conditions": [], "search.caution": 0.0}
    given = data.values() if isinstance(data, Mapping) else [data]
    if not all(isinstance(each, Record) for each in given):
        then["data.step_h"] = 1.0
    method = marker.identity.get("search.method", "ensaco").lower()
    if method == "ensaco" or marker.identity["preset"] == "sweep":
        then |= {"search.beta": 0.14, "search.phi": 0.51, "search.eta": 2.41}
    return {key: value for key, value in then.items() if key not in marker.identity}


def _runs_like(identity: Identity, folders: Iterable[Path]) -> dict[Path, Marker]:
    """The workdirs that hold a run with these settings, on any data."""
    markers = {folder: read_marker(folder) for folder in sorted(folders)}
    return {
        folder: marker
        for folder, marker in markers.items()
        if marker and {**marker.identity, "data": 0} == {**identity, "data": 0}
    }


def _going_on_in(source: LoadedData, stored: Mapping[Path, Marker], named: bool) -> Path | None:
    """Of the workdirs that follow this stack, that which had the most of its log.

    One that the user has not `named` is not taken over by a part of its log from elsewhere.
    """
    extents = {folder: marker.extent for folder, marker in stored.items() if marker.extent}
    here = digest(source.place) if source.place else None

    def follows(extent: Extent) -> bool:
        may_differ = named or extent.get("place", here) == here
        return (is_same_stack if may_differ else has_grown_from)(source, extent)

    found = [folder for folder, extent in extents.items() if follows(extent)]
    return max(found, key=lambda folder: extents[folder]["last_h"], default=None)


def plan_resumed(
    planner: Planner,
    settings: Settings,
    data: Inputs,
    progress: Progress,
    folders: Iterable[Path],
    named: bool,
) -> tuple[PlannedRun, Path | None]:
    """The run, and which of `folders` it goes on in, if any."""
    present = settings_that_matter(settings)

    @functools.cache
    def plan_with(changes: str) -> PlannedRun:
        changed = {key: read_setting(key, value) for key, value in json.loads(changes).items()}
        return planner(settings | changed, data, progress)

    def changes_for(marker: Marker) -> str:
        then = _began_with(marker, data)
        return json.dumps({key: v for key, v in then.items() if present.get(key, v) != v})

    def find(stored: dict[Path, Marker]) -> Path | None:
        # A release may derive a slightly different record from the same log. So the log itself
        # is known too or, in the formats that did not note it, the losses that it gave.
        for is_same_data in (
            lambda run, marker, folder: run.identity["data"] == marker.identity.get("data"),
            lambda run, marker, folder: run.searched and run.input_digests == marker.input_digests,
            lambda run, marker, folder: marker.format < 3 and run.repeats_losses(folder),
        ):
            for folder, marker in stored.items():
                with contextlib.suppress(UserError):  # its settings do not suit this data
                    if is_same_data(plan_with(changes_for(marker)), marker, folder):
                        return folder
        return None

    fresh = plan_with("{}")
    stored = _runs_like(fresh.identity, folders) if is_chief() else {}
    folder = find({at: marker for at, marker in stored.items() if any(at.rglob("checkpoints"))})
    planned = plan_with(from_everyone(changes_for(stored[folder]) if folder else "{}")[0])
    if folder:
        return replace(planned, identity=stored[folder].identity), folder
    folder = next((at for at, one in stored.items() if one.identity == planned.identity), None)
    folder = _going_on_in(planned.growing, stored, named) if planned.growing else folder
    return replace(planned, follows=stored[folder] if folder else None), folder
