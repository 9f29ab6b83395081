"""The columns that may hold a quantity, and the choice among them."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.columns.physics import equal, level
from fcjax.data.logs.columns.sentinels import blank_sentinels
from fcjax.data.logs.formats.table import RawTable, as_floats
from fcjax.data.logs.grammar.names import Meaning, Rank
from fcjax.data.logs.grammar.units import size_of
from fcjax.errors import UserError, listing

Check = Callable[[str], bool | None]

_ROUNDING_SHARE = 1e-3


class Candidates:
    """The columns that may be electrical, with their first readings in V, A, A/cm² and W."""

    def __init__(self, table: RawTable, free: Sequence[str], asked: Mapping[str, str]) -> None:
        self.table = table
        named = table.meanings | {name: Meaning(quantity) for name, quantity in asked.items()}
        self.meanings = {
            name: named[name] for name in free if named[name].quantity not in ("", "time", "cycles")
        }
        self.scales = {name: self.stated_size(name) or 1.0 for name in self.meanings}
        self._written = {}
        for name, column in table.survey(list(self.meanings)).items():
            values = as_floats(column.drop_null() if table.is_scattered else column).copy()
            is_current = self.meanings[name].quantity == "current"
            blank_sentinels(values, is_current and self.scales[name] < 1)
            self._written[name] = values

    def __getitem__(self, name: str) -> Floats:
        return self._written[name] * self.scales[name]

    def stated_size(self, name: str) -> float | None:
        return size_of(self.meanings[name].quantity, self.table.unit_of(name))

    def rank(self, name: str) -> Rank:
        return self.meanings[name].rank

    def of(self, quantity: str) -> list[str]:
        return [name for name, meaning in self.meanings.items() if meaning.quantity == quantity]

    def best(self, names: Sequence[str]) -> list[str]:
        """The names of the best rank. `XY voltage` and `XY (V)` rank as equals here."""
        ranks = {n: Rank.QUALIFIED if self.rank(n) == Rank.UNIT else self.rank(n) for n in names}
        return [name for name, rank in ranks.items() if rank == min(ranks.values())]

    def settle(self, quantity: str, names: Sequence[str], checks: Sequence[Check]) -> str | None:
        """The best named column, with ties broken by `checks`. Raises if a rival is as likely."""
        tied = self.best(names)
        tied = [name for name in tied if level(self[name])] or tied
        if not tied:
            return None
        if not self._are_numbered_stacks(tied):
            for check in checks if len(tied) > 1 else ():
                tied = [name for name in tied if check(name) is not False] or tied
        if not all(equal(self[name], self[tied[0]], _ROUNDING_SHARE) for name in tied[1:]):
            raise self.undecided(quantity, tied)
        chosen = max(tied, key=lambda name: len(np.unique(self[name].astype(np.float32))))
        if challengers := [name for name in names if self._challenges(name, chosen, checks)]:
            raise self.undecided(quantity, [chosen, *challengers])
        return chosen

    def undecided(self, quantity: str, rivals: Iterable[str]) -> UserError:
        setting = "target" if quantity == "power" else quantity
        return UserError(
            f"Several columns of {self.table.label} may hold the stack's {quantity}: "
            f"{listing(rivals)}. Name one in data.{setting}."
        )

    def _are_numbered_stacks(self, tied: Sequence[str]) -> bool:
        """Whether the names differ only as stack 1 and stack 2 do, which no check can decide."""
        stems = {re.sub(r"\d+|\b[A-Z]\b", "", name.replace("_", " ")) for name in tied}
        return self.rank(tied[0]) == Rank.OF_STACK and len(stems) == 1

    def _challenges(self, rival: str, chosen: str, checks: Sequence[Check]) -> bool:
        """Whether `rival`, though named less plainly, may be the stack's and not `chosen`."""
        theirs, ours = self.rank(rival), self.rank(chosen)
        if ours == Rank.STACK or not ours < theirs < Rank.SETPOINT or not level(self[rival]):
            return False
        if equal(self[rival], self[chosen]):
            return False
        if theirs == Rank.OF_STACK or (ours == Rank.OUTPUT and theirs <= Rank.QUALIFIED):
            return True
        return any(check(chosen) is False and check(rival) for check in checks)
