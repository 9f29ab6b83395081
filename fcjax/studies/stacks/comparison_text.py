"""Which stacks or designs age at different rates, in words and as a table."""

from fcjax.data.quantities import figure
from fcjax.report.content import Table
from fcjax.studies.stacks.comparison import Comparison

PAIRS_SHOWN = 15


def verdict_on(
    pairs: list[Comparison], factor: float, unit: str, what: str, repeats: str = "stacks"
) -> list[str]:
    """A sentence on the widest gap between rates, preferring gaps that are significant.

    `what` names the things compared, and `repeats` their members. Both are plurals.
    """
    if not pairs:
        return []
    tested = [pair for pair in pairs if pair.interval]
    if not tested:
        return [
            f"Whether the {what} differ cannot be told: that needs two or more {repeats} of each."
        ]
    clear = [pair for pair in tested if pair.differ]
    pair = max(clear or tested, key=lambda pair: abs(pair.difference_per_h))
    way = 1 if pair.difference_per_h > 0 else -1
    (faster, slower), (low, high) = (pair.first, pair.second)[::way], (pair.interval or [])[::way]
    size, least, most = (figure(way * factor * x, 2) for x in (pair.difference_per_h, low, high))
    gap = f"{size} {unit} (95 %: {least} to {most})"
    untested = f" One with a single {repeats[:-1]} cannot be compared."
    untested = untested if len(tested) < len(pairs) else ""
    if not clear:
        return [
            f"No two {what} can be told apart. The widest gap, {faster} over {slower}, is {gap}."
            + untested
        ]
    count = f" In all, {len(clear):,} of {len(tested):,} comparisons of {what} show a difference."
    verdict = f"{what.capitalize()} differ: {faster} ages faster than {slower}, by {gap}."
    return [verdict + (count if len(tested) > 1 else "") + untested]


def pairs_table(pairs: list[Comparison], factor: float, unit: str, first: str) -> list[Table]:
    """A table of the widest gaps between rates, if any. `first` heads its first column."""
    rows = []
    for pair in sorted(pairs, key=lambda pair: -abs(pair.difference_per_h))[:PAIRS_SHOWN]:
        interval = " to ".join(figure(factor * end, 2) for end in pair.interval or ())
        verdict = {True: "yes", False: "no", None: "needs repeats"}[pair.differ]
        rows.append(
            [pair.first, pair.second, figure(factor * pair.difference_per_h, 2), interval, verdict]
        )
    return [Table([first, "Less", unit, "95 %", "Differ"], rows)] if rows else []
