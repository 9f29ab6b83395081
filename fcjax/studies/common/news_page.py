"""Opens a report with what has changed since the last run in its workdir."""

from dataclasses import replace

from fcjax.data.quantities import counted, hours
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
    return replace(report, since=f"{lead} since {since}.", news=news)
