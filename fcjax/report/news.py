"""What has changed since the last run in a workdir, in words; and its history as a table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from fcjax.findings import Finding
from fcjax.pipeline.history import ALONE, Answer, Ending, RunHistory, Update
from fcjax.report.content import Report
from fcjax.report.text import counted, figure, hours

LOG_CHANGED = "The log's past has changed, so its rate and its life are not compared with the last."


def _rate_text(was: Answer, now: Answer) -> str:
    rate, *_, low, high = (figure(1e3 * x) for x in (now.rate[0], *was.rate))
    return (
        f"The irreversible rate is now {rate} {now.unit} per 1,000 {now.axis}, outside the last "
        f"90 % interval of {low} to {high}."
    )


def _load_text(was: Answer, now: Answer) -> str:
    before, after = (
        f"{figure(one.reference_current)} A" if one.reference_current else "another load"
        for one in (was, now)
    )
    return f"The rate and the life are now read at {after}, and were at {before}."


def _life_text(was: Ending, now: Ending, axis: str) -> str:
    if now.has_ended:
        return f"The stack has reached {now.limit}."
    low, _, high, middle = (h and f"{figure(h)} {axis}" for h in (*was.ages_h, now.ages_h[1]))
    expected = f"is now expected at an age of {middle}" if middle else "is no longer in reach"
    last = f"The last 90 % interval was {low} to {high or 'not reached'}"
    return f"End of life, at {now.limit}, {expected}. {last if low else 'It was out of reach'}."


def _news(entries: Sequence[Update], at: int) -> Iterator[Finding]:
    entry, now, was = entries[at], entries[at].answer, entries[max(at - 1, 0)].answer
    if now.past_changed:
        yield Finding("log_changed", now.end_h, None, LOG_CHANGED)
    elif not now.is_at_load_of(was):
        yield Finding("reference_moved", now.end_h, None, _load_text(was, now))
    yield from (now.findings[place] for place in entry.new_findings)
    for place in entry.moved_endings:
        text = _life_text(was.endings[place], now.endings[place], now.axis)
        kind = "life_ended" if now.endings[place].has_ended else "life_moved"
        yield Finding(kind, now.end_h, None, text)
    if entry.rate_moved:
        yield Finding("rate_moved", now.end_h, None, _rate_text(was, now))


def news_in(history: RunHistory | None) -> list[Finding]:
    """That of the latest update. In a fleet its subject is the stack."""
    if history is None:
        return []
    news = []
    for name in history.names:
        entries = history.track(name).entries
        if entries[-1].update == history.updates - 1:
            for each in _news(entries, len(entries) - 1):
                named = replace(each, subject=name, text=f"{name}: {each.text}")
                news.append(each if name == ALONE else named)
    return news


def with_news(report: Report, history: RunHistory | None) -> Report:
    if history is None or history.updates < 2:
        return report
    news, since = news_in(history), "the last update"
    if len(entries := history.track(ALONE).entries) > 1:
        since = f"the log ended at {hours(entries[-2].answer.end_h, entries[-2].answer.axis)}"
    lead = f"{counted(len(news), 'item')} of news" if news else "No news"
    return replace(report, since=f"{lead} since {since}.", news=news)


def history_table(history: RunHistory) -> pd.DataFrame:
    """A row for each answer, with the ages at its first threshold."""
    rows = []
    for name in history.names:
        entries = history.track(name).entries
        for at, entry in enumerate(entries):
            one = entry.answer
            rate = ("irreversible_per_h", "irreversible_low", "irreversible_high")
            ages = ("end_age_q05_h", "end_age_q50_h", "end_age_q95_h")
            rows.append(
                {
                    "update": entry.update,
                    **({} if name == ALONE else {"stack": name}),
                    "end_h": one.end_h,
                    "age_h": one.age_h,
                    "reference_current": one.reference_current,
                    **dict(zip(rate, one.rate, strict=True)),
                    **dict(zip(ages, one.endings[0].ages_h if one.endings else (), strict=False)),
                    "findings": " ".join(found.kind for found in one.findings),
                    "news": " ".join(each.kind for each in _news(entries, at)),
                    "simulated": one.simulated,
                }
            )
    return pd.DataFrame(rows).sort_values("update", kind="stable", ignore_index=True)
