"""What the rates show that a reader must know before the answer. One file for each kind."""

from collections.abc import Callable, Iterable

from fcjax.ageing.findings.break_in import break_in
from fcjax.ageing.findings.cell_failing import cell_failing
from fcjax.ageing.findings.cell_faster import cell_faster
from fcjax.ageing.findings.poor_fit import poor_fit
from fcjax.ageing.findings.rate_changed import rate_changed
from fcjax.ageing.findings.season_unknown import season_unknown
from fcjax.ageing.findings.stack_replaced import stack_replaced
from fcjax.ageing.findings.step import step
from fcjax.ageing.findings.too_short import too_short
from fcjax.ageing.result import Rates
from fcjax.data.findings import Finding, most_serious_first
from fcjax.data.record import Record

FINDERS: tuple[Callable[[Record, Rates], Iterable[Finding]], ...] = (
    cell_failing,
    cell_faster,
    stack_replaced,
    poor_fit,
    step,
    break_in,
    rate_changed,
    season_unknown,
    too_short,
)


def findings_of(past: Record, rates: Rates) -> tuple[Finding, ...]:
    """What happened in a test, the most serious first.

    Args:
        past: The record up to the origin. Its own findings are passed on.
        rates: What `degradation_rates` gives for it.

    Returns:
        Each finding, with its `kind`, `time_h`, `subject` and `text`.
    """
    found = [finding for finder in FINDERS for finding in finder(past, rates)]
    failing = {each.subject for each in found if each.kind == "cell_failing"}
    found = [each for each in found if each.kind != "cell_faster" or each.subject not in failing]
    return most_serious_first([*past.findings, *found])
