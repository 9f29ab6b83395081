"""Plans a run so that it goes on with a stored search, whichever release began that."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fcjax import runtime
from fcjax.config import Settings, read_setting
from fcjax.errors import UserError
from fcjax.pipeline.identity import Identity, input_digest, settings_that_matter
from fcjax.pipeline.source import Inputs, LoadedData, Progress
from fcjax.record import Record
from fcjax.workdir import Marker, read_marker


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

    @functools.cached_property
    def input_digests(self) -> list[str]:
        return list(dict.fromkeys(map(input_digest, self.searched)))

    @property
    def marker(self) -> Marker:
        return Marker(self.identity, settings_that_matter(self.settings), self.input_digests)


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


def _stored_searches(folders: Iterable[Path], identity: Identity) -> dict[Path, Marker]:
    """The workdirs that hold a search with these settings, on any data."""
    found = {}
    for folder in sorted(folders):
        marker = read_marker(folder)
        alike = marker and {**marker.identity, "data": 0} == {**identity, "data": 0}
        if marker and alike and any(folder.rglob("checkpoints")):
            found[folder] = marker
    return found


def plan_resumed(
    planner: Planner, settings: Settings, data: Inputs, progress: Progress, folders: Iterable[Path]
) -> tuple[PlannedRun, Path | None]:
    """The run, and which of `folders` holds its search, if one does."""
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
    stored = _stored_searches(folders, fresh.identity) if runtime.is_chief() else {}
    folder = find(stored)
    planned = plan_with(runtime.from_everyone(changes_for(stored[folder]) if folder else "{}")[0])
    return (replace(planned, identity=stored[folder].identity) if folder else planned), folder
