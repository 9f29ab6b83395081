"""Counts what reading set aside, and puts it into sentences."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

_REASONS = {
    "broken": "Lines set aside as cut short or with the wrong number of fields",
    "timeless": "Rows set aside for having no readable time",
    "wild": "Rows set aside for a time far from their neighbours'",
    "repeated": "Rows set aside for repeating an earlier time",
    "overlap": "Rows set aside where parts of the log overlap",
    "backward": "Rows put back in time order",
    "lost": "Gaps taken for rows that were lost on the way, and not for stops",
    "excluded": "Readings left out by data.exclude_h",
    "zero": "Readings set aside for zero or less under load",
    "spike": "Readings set aside as spikes, over 5 % from their step's median at that load",
}


@dataclass
class Tally:
    rows: Counter[str] = field(default_factory=Counter)  # by reason
    unreadable: Counter[str] = field(default_factory=Counter)  # cells, by column
    sentinels: Counter[str] = field(default_factory=Counter)
    events: list[str] = field(default_factory=list)  # whole sentences

    def sentences(self, ignoring: Collection[str]) -> list[str]:
        said = self.events[:20]
        if len(self.events) > len(said):
            said.append(f"There are {len(self.events) - len(said):,} more notes of this kind.")
        said += [f"{why}: {self.rows[key]:,}." for key, why in _REASONS.items() if self.rows[key]]
        for what, counts in (
            ("Blanks and error text", self.unreadable),
            ("Sentinel values, such as -999,", self.sentinels),
        ):
            worst = [(name, n) for name, n in counts.most_common() if n and name not in ignoring]
            places = ", ".join(f"{count:,} in {name!r}" for name, count in worst[:4])
            more = f" and some in {len(worst) - 4} more columns" if len(worst) > 4 else ""
            if worst:
                said.append(f"{what} were set aside: {places}{more}.")
        return said
