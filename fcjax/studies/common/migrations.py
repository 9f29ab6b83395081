"""What the studies know of older stored formats. `tests/stored` has a sample of each.

Formats 1 and 2 of a workdir did not store the defaults of their release. So a change to a default
that a search depends on, such as a swarm's constant, needs a line in `settings_of_search`.
The layout of a sweep's own folders is for `sweep/migration.py`.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from fcjax import __version__
from fcjax.data.record import Record
from fcjax.runtime.workdir import Marker
from fcjax.studies.common.identity import MODEL_CODE
from fcjax.studies.common.news import Answer
from fcjax.studies.common.source import Inputs

if TYPE_CHECKING:
    from fcjax.studies.common.job import Job

# From a workdir, the jobs whose searches may have begun there, each with its folder.
BegunSearches = Callable[[Path], Iterable[tuple["Job", Path]]]


def settings_of_search(marker: Marker, data: Inputs) -> dict[str, Any]:
    """The settings that a stored search began with, as far as they may differ from today's."""
    if marker.format > 1:
        return marker.settings
    defaults: dict[str, Any] = {"data.conditions": [], "search.caution": 0.0}
    given = data.values() if isinstance(data, Mapping) else [data]
    if not all(isinstance(each, Record) for each in given):
        defaults["data.step_h"] = 1.0
    method = marker.identity.get("search.method", "ensaco").lower()
    if method == "ensaco" or marker.identity["preset"] == "sweep":
        defaults |= {"search.beta": 0.14, "search.phi": 0.51, "search.eta": 2.41}
    return {key: value for key, value in defaults.items() if key not in marker.identity}


def is_same_model(workdir: Path, marker: Marker, begun: BegunSearches, code: str | None) -> bool:
    """Whether the searches in `workdir` were of the model whose hash is now `code`, unedited.

    The hash of a user's model takes in code of ours, so another release's may differ. Then the
    stored candidates must get their very losses again.
    """
    from fcjax.forecast.tuning.resumable import repeats_exactly  # a fleet's workers load no JAX
    from fcjax.runtime.checkpoint import load_newest_step

    def repeats(job: "Job", folder: Path) -> bool:
        if not job.tuning:
            return False
        stored = load_newest_step(folder / "checkpoints", job.tuning.search.state)
        return bool(stored and repeats_exactly(job.forecaster, job.tuning, stored))

    if marker.identity.get(MODEL_CODE) == code:
        return True
    searches = [] if marker.release == __version__ else list(begun(workdir))
    return bool(searches) and all(repeats(job, folder) for job, folder in searches)


def is_known_by_losses(workdir: Path, marker: Marker, begun: BegunSearches) -> bool:
    """Whether a workdir of format 1 or 2, which has no hash of its input, searched the same data.

    It did if each job of `begun(workdir)` gets the losses that are stored in that job's folder.
    """
    from fcjax.forecast.tuning.resumable import repeats_losses  # a fleet's workers load no JAX

    if marker.format > 2:
        return False
    summary, repeated = workdir / "summary.json", False
    for job, folder in begun(workdir):
        # Similar data might repeat the losses, and must not overwrite a finished run.
        if summary.exists() and not _names_the_log(json.loads(summary.read_bytes()), job):
            return False
        if not (job.tuning and repeats_losses(job.forecaster, job.tuning, folder)):
            return False
        repeated = True
    return repeated


def _names_the_log(summary: dict[str, Any], job: "Job") -> bool:
    """Whether a summary gives the name and length of the job's log. A sweep's gives neither."""
    if job.settings.preset == "sweep":
        return False
    rows = job.source.log.rows if job.source.log else len(job.record)
    return (summary["data"]["name"], summary["data"]["rows"]) == (job.source.content.name, rows)


def about_model(manifest: dict[str, Any]) -> dict[str, Any]:
    """The description in a saved model's manifest, in the present format."""
    about = {"others": [], "response": None} | manifest["about"]  # both came with format 3
    if manifest["format"] == 1:  # it signed only its first readings, and corrected for nothing
        return {**about, "signatures": [about["signature"]], "conditions": []}
    return about


def answers_by_update(history: dict[str, Any]) -> list[dict[str, Answer]]:
    """Each update's answers, by their stacks' keys, from a history.json of format 1."""
    updates: list[dict[str, Answer]] = [{} for _ in range(history["updates"])]
    for key, track in history["stacks"].items():
        for entry in track["entries"]:
            answer = entry["answer"] | {"extent": track["extent"]}
            updates[entry["update"]][key] = msgspec.convert(answer, Answer)
    return updates
