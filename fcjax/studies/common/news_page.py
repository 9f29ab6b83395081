"""Opens a report with what has changed since the last run in its workdir."""

from dataclasses import replace

from fcjax.data.quantities import counted, hours
from fcjax.errors import listing
from fcjax.report.content import Report
from fcjax.studies.common.history import ALONE, RunHistory


def with_news(report: Report, history: RunHistory | None) -> Report:
    """The report with its news and a line that counts them. A first run has neither."""
    if history is None or history.updates < 2:
        return report
    news, since = history.news, "the last update"
    if (answer := history.answer(ALONE)) and len(history.rows) > 1:
        since = f"the log ended at {hours(history.rows['end_h'].iloc[-2], answer.axis)}"
    lead = f"{counted(len(news), 'item')} of news" if news else "No news"
    lead = f"{lead} since {since}."
    if cut := [name or "this stack" for name in history.names if history.dropped_h(name) >= 1]:
        lead += (
            f" The log of {listing(cut, 3)} begins later than it did. Loss now counts from there, "
            "and so does an age with no hour meter: put the first files back, or set "
            "data.age_offset_h and life.initial."
        )
    return replace(report, since=lead, news=news)
