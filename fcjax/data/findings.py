"""What happened in a test that its reader must know before the answer."""

from collections.abc import Iterable
from dataclasses import dataclass

# The most serious first.
KINDS = (
    "collapse",
    "cell_failing",
    "stack_replaced",
    "cell_faster",
    "poor_fit",
    "sensor_disagrees",
    "logger_frozen",
    "stress_untested",
    "step",
    "condition_changed",
    "break_in",
    "rate_changed",
    "season_unknown",
    "too_short",
)


@dataclass(frozen=True)
class Finding:
    kind: str  # one of KINDS
    time_h: float  # when it began, on the log's clock
    subject: str | None  # a column's name, as in the header
    text: str  # a sentence or two
    along_with: tuple[str, ...] = ()  # for a step or a change of rate: what else changed then


def most_serious_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: (KINDS.index(finding.kind), finding.time_h)))
