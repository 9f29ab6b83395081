"""The answers that a workdir has given as its logs grew, and which of them were news."""

import dataclasses
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fcjax.errors import UserError
from fcjax.findings import Finding
from fcjax.logs.reduce.bands import BAND_WIDTH
from fcjax.pipeline.growth import Extent
from fcjax.pipeline.identity import digest
from fcjax.workdir import HISTORY, plain, write_text

FORMAT = 1
ALONE = ""  # the name of a stack that is in no fleet


@dataclass(frozen=True)
class Ending:
    """The age at which a stack reaches one threshold."""

    limit: str  # that threshold, in words
    ages_h: Sequence[float | None]  # the 5, 50 and 95 % quantiles; None for "not reached"
    reach_h: float  # "not reached" says only that it comes after this age
    has_ended: bool

    def has_left(self, last: "Ending") -> bool:
        """Whether its median is known to be outside the interval of the last."""
        (low, _, high), median = last.ages_h, self.ages_h[1]
        if median is None:
            return high is not None and high < self.reach_h
        return not (last.reach_h if low is None else low) <= median <= (high or math.inf)


@dataclass(frozen=True)
class Answer:
    """What one run said of one stack."""

    data: str  # a checksum of its log
    end_h: float
    age_h: float
    unit: str
    axis: str
    reference_current: float | None
    rate: Sequence[float]  # the irreversible one, and its 90 % interval
    endings: Sequence[Ending]
    findings: Sequence[Finding]
    simulated: bool = False
    # In a fleet, where a log whose past has changed must not stop the others:
    extent: Extent | None = None
    past_changed: bool = False

    def is_at_load_of(self, other: "Answer") -> bool:
        """A rate or a life at another current is another quantity."""
        loads = self.reference_current or 0.0, other.reference_current or 0.0
        return math.isclose(*loads, rel_tol=BAND_WIDTH)

    def compares_with(self, last: "Answer") -> bool:
        return self.is_at_load_of(last) and not self.past_changed


@dataclass(frozen=True)
class Update:
    """An answer, and how it differed from the one before."""

    update: int  # the runs on new data are counted from 0
    answer: Answer
    new_findings: Sequence[int] = ()  # by their places in the answer
    moved_endings: Sequence[int] = ()  # likewise
    rate_moved: bool = False

    @property
    def has_news(self) -> bool:
        moved = self.new_findings or self.moved_endings or self.rate_moved
        return bool(moved or self.answer.past_changed)


@dataclass(frozen=True)
class Event:
    """A finding that has been told. Each day's data moves the hour at which it seems to begin."""

    kind: str
    subject: str | None
    time_h: float  # as last found
    told_h: float  # where the log ended when it was first found


@dataclass(frozen=True)
class Track:
    """One stack's history."""

    entries: Sequence[Update] = ()
    events: Sequence[Event] = ()
    extent: Extent | None = None  # of its latest answer

    def after(self, answer: Answer, update: int) -> "Track":
        extent, answer = answer.extent, replace(answer, extent=None)
        last = self.entries[-1].answer if self.entries else None
        grown = last is not None and last.data != answer.data
        answer = replace(answer, past_changed=answer.past_changed and grown)
        told = () if answer.past_changed else self.events
        events, new = _matched(told, answer, answer.end_h - last.end_h if last else 0.0)
        entry = Update(update, answer, new if update and not answer.past_changed else ())
        same_load = last is None or answer.is_at_load_of(last)
        if last:
            moved = list(_moved_endings([each.answer for each in self.entries], answer))
            (_, low, high), rate = last.rate, answer.rate[0]
            rate_moved = answer.compares_with(last) and bool(rate < low or rate > high)
            entry = replace(entry, moved_endings=moved, rate_moved=rate_moved)
        is_kept = grown or not last or not same_load or entry.has_news
        return Track([*self.entries, *[entry] * is_kept], events, extent)


def _moved_endings(earlier: Sequence[Answer], answer: Answer) -> Iterator[int]:
    for at, (was, now) in enumerate(zip(earlier[-1].endings, answer.endings, strict=False)):
        if now.has_ended:  # told once, though a level may hover at its threshold
            if not any(end.has_ended for one in earlier for end in one.endings[at : at + 1]):
                yield at
        elif answer.compares_with(earlier[-1]) and not was.has_ended and now.has_left(was):
            yield at


def _matched(
    told: Sequence[Event], answer: Answer, grown_h: float
) -> tuple[list[Event], list[int]]:
    """The events so far, and the places of the findings that are none of those `told`.

    A finding may be an event of its kind and subject if it began before that was first found, or
    has moved no further than the log has grown. The nearest pair up first.
    """
    pairs = sorted(
        (abs(found.time_h - event.time_h), place, number)
        for place, found in enumerate(answer.findings)
        for number, event in enumerate(told)
        if (found.kind, found.subject) == (event.kind, event.subject)
        and found.time_h <= max(event.told_h, event.time_h + grown_h)
    )
    events, new, taken = list(told), list(range(len(answer.findings))), set()
    for _, place, number in pairs:
        if place in new and number not in taken:
            events[number] = replace(events[number], time_h=answer.findings[place].time_h)
            new.remove(place)
            taken.add(number)
    for found in (answer.findings[place] for place in new):
        events.append(Event(found.kind, found.subject, found.time_h, answer.end_h))
    return events, new


def _key(name: str) -> str:
    """A stack that leaves a fleet leaves no name behind, yet finds its history if it returns."""
    return digest(name)[:16]


@dataclass(frozen=True)
class RunHistory:
    tracks: Mapping[str, Track] = field(default_factory=dict)  # by `_key`
    updates: int = 0
    members: str | None = None  # a hash of the last update's names
    names: Sequence[str] = ()  # of this run's stacks; not stored

    def track(self, name: str) -> Track:
        return self.tracks.get(_key(name), Track())

    def extent(self, name: str) -> Extent | None:
        return self.track(name).extent

    def after(self, answers: Mapping[str, Answer]) -> "RunHistory":
        """A run on the same stacks and data as the last is no update, and keeps that one's news."""
        members = digest(sorted(answers))
        last = {name: self.track(name).entries[-1:] for name in answers}
        if self.members in (None, members) and all(
            last[name] and last[name][0].answer.data == one.data for name, one in answers.items()
        ):
            return replace(self, names=list(answers))
        tracks = {_key(n): self.track(n).after(one, self.updates) for n, one in answers.items()}
        return RunHistory({**self.tracks, **tracks}, self.updates + 1, members, list(answers))

    def write(self, workdir: Path) -> None:
        tracks = {key: dataclasses.asdict(track) for key, track in self.tracks.items()}
        about = {"format": FORMAT, "updates": self.updates, "members": self.members}
        stored = plain(about | {"stacks": tracks})
        write_text(workdir / HISTORY, json.dumps(stored, allow_nan=False) + "\n")

    @classmethod
    def read(cls, workdir: Path) -> "RunHistory":
        if not (path := workdir / HISTORY).exists():
            return cls()
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] > FORMAT:
                raise UserError(f"{path} was written by a newer fcjax. Upgrade fcjax.")
            tracks = {key: _track(**track) for key, track in stored["stacks"].items()}
            return cls(tracks, int(stored["updates"]), stored.get("members"))
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, AttributeError):
            raise UserError(
                f"{path} is damaged. Restore it, or move it away to begin a new history."
            ) from None


def _track(entries: list[dict], events: list[dict], extent: Extent | None) -> Track:
    def answer(endings: list[dict], findings: list[dict], **rest: Any) -> Answer:
        ends, found = [Ending(**one) for one in endings], [Finding(**one) for one in findings]
        rest["rate"] = np.array(rest["rate"], float).tolist()  # JSON has null for NaN
        return Answer(endings=ends, findings=found, **rest)

    whole = [Update(answer=answer(**entry.pop("answer")), **entry) for entry in entries]
    return Track(whole, [Event(**event) for event in events], extent)
