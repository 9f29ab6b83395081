"""News: how what is true of a stack now differs from what has been told of it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fcjax.data.findings import Finding
from fcjax.data.logs.reduce.bands import BAND_WIDTH
from fcjax.data.quantities import figure
from fcjax.errors import listing
from fcjax.studies.common.same_data import Extent

LOG_CHANGED = (
    "This is another stack's log, so its rate and its life are not compared with the last."
)


@dataclass(frozen=True)
class Ending:
    """The age at which a stack reaches one threshold."""

    limit: str  # that threshold, in words
    ages_h: Sequence[float | None]  # the 5, 50 and 95 % quantiles; None for "not reached"
    reach_h: float  # "not reached" says only that it comes after this age
    has_ended: bool
    verdict: str | None = None

    def has_left(self, last: "Ending") -> bool:
        """Whether this ending's median is known to lie outside the 90 % interval of `last`."""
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
    rate: Sequence[float | None]  # the irreversible rate and its 90 % interval; NaN reads as None
    endings: Sequence[Ending]
    findings: Sequence[Finding]
    simulated: bool = False
    extent: Extent | None = None
    past_changed: bool = False  # in a fleet, whether the log is now a different stack's
    zero_h: float | None = None  # the date of its hour 0, which a late or a deleted file moves
    unread: Sequence[str] = ()  # its files that could not be read


@dataclass(frozen=True)
class Event:
    """A finding that has been told. Each day's data moves the hour at which it seems to begin."""

    kind: str
    subject: str | None
    time_h: float  # as last found
    told_h: float  # where the log ended when it was first found


@dataclass(frozen=True)
class Told:
    """All that has been told of one stack."""

    answer: Answer | None = None  # the latest
    events: Sequence[Event] = ()  # on the clock of that answer
    ended: Sequence[int] = ()  # the indices of the endings that were reached
    silence: str | None = None  # why the last run had no answer, if it had none
    zero_h: float | None = None  # the earliest of its answers'


def news_of(told: Told, now: Answer | str) -> tuple[Told, list[Finding]]:
    """`told` brought up to date, and the news. `now` is an answer, or why there is none."""
    if isinstance(now, str):
        silent = Finding("no_readings", told.answer.end_h if told.answer else 0.0, None, now)
        return replace(told, silence=now), [silent] if now != told.silence else []
    was, news = told.answer or now, []
    if is_another := now.past_changed and was.data != now.data:
        told, news = Told(), [Finding("log_changed", now.end_h, None, LOG_CHANGED)]
    if unread := [name for name in now.unread if not told.answer or name not in was.unread]:
        text = f"{listing(unread, 4)} cannot be read, so the answer lacks those readings."
        news.append(Finding("no_readings", now.end_h, None, text))
    moved_h = was.zero_h - now.zero_h if was.zero_h and now.zero_h else 0.0
    events = [replace(e, time_h=e.time_h + moved_h, told_h=e.told_h + moved_h) for e in told.events]
    events, found = _matched(events, now, now.end_h - was.end_h - moved_h)
    is_another |= any(finding.kind == "stack_replaced" for finding in found)
    # A level may hover at its threshold, so an end is told once for each stack.
    ended = [] if is_another else list(told.ended)
    for at, ending in enumerate(now.endings):
        if ending.has_ended and at not in ended:
            ended.append(at)
            text = f"The stack has reached {ending.limit}."
            found.append(Finding("life_ended", now.end_h, None, text))
    if not is_another:
        found += [Finding(kind, now.end_h, None, text) for kind, text in _moves(was, now)]
    zero_h = min(filter(None, [told.zero_h, now.zero_h]), default=None)
    return Told(now, events, ended, zero_h=zero_h), news + found


def _matched(
    told: Sequence[Event], answer: Answer, grown_h: float
) -> tuple[list[Event], list[Finding]]:
    """Pairs an answer's findings with the events `told`. Gives all events, and the new findings.

    A finding can pair with an event of its kind and subject if it began before the event was first
    found, or is later than the event by at most `grown_h`. The nearest in time pair up first.
    """
    pairs = sorted(
        (abs(found.time_h - event.time_h), place, number)
        for place, found in enumerate(answer.findings)
        for number, event in enumerate(told)
        if (found.kind, found.subject) == (event.kind, event.subject)
        and found.time_h <= max(event.told_h, event.time_h + grown_h)
    )
    events, new, taken = list(told), dict(enumerate(answer.findings)), set()
    for _, place, number in pairs:
        if place in new and number not in taken:
            events[number] = replace(events[number], time_h=new.pop(place).time_h)
            taken.add(number)
    events += [Event(each.kind, each.subject, each.time_h, answer.end_h) for each in new.values()]
    return events, list(new.values())


def _moves(was: Answer, now: Answer) -> Iterator[tuple[str, str]]:
    """The kind and text of news for each load, verdict, life or rate that has clearly changed."""
    loads = was.reference_current or 0.0, now.reference_current or 0.0
    if not (same_load := math.isclose(*loads, rel_tol=BAND_WIDTH)):
        before, after = (f"{figure(load)} A" if load else "another load" for load in loads)
        text = f"The rate and the life are now read at {after}, and were at {before}."
        yield "reference_moved", text
    for then, ending in zip(was.endings, now.endings, strict=False):
        if then.verdict and ending.verdict and then.verdict != ending.verdict:
            text = f"The target life, to {ending.limit}, is now {ending.verdict}."
            yield "verdict_changed", f"{text} It was {then.verdict}."
        if same_load and not (then.has_ended or ending.has_ended) and ending.has_left(then):
            yield "life_moved", _life_text(then, ending, now.axis)
    rate, low, high = np.array([now.rate[0], *was.rate[1:]], float)
    if same_load and (rate < low or rate > high):
        text = f"The irreversible rate is now {figure(1e3 * rate)} {now.unit} per 1,000 {now.axis}"
        interval = f"{figure(1e3 * low)} to {figure(1e3 * high)}"
        yield "rate_moved", f"{text}, outside the last 90 % interval of {interval}."


def _life_text(was: Ending, now: Ending, axis: str) -> str:
    """The sentences that give the new median age at end of life, and the last interval."""
    low, _, high, middle = (h and f"{figure(h)} {axis}" for h in (*was.ages_h, now.ages_h[1]))
    expected = f"is now expected at an age of {middle}" if middle else "is no longer in reach"
    last = f"The last 90 % interval was {low} to {high or 'not reached'}"
    return f"End of life, at {now.limit}, {expected}. {last if low else 'It was out of reach'}."
