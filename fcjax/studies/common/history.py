"""A workdir's history: what has been told of each stack, and a row for each earlier answer."""

import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from fcjax.data.findings import Finding
from fcjax.errors import UserError
from fcjax.runtime.workdir import HISTORY, HISTORY_ROWS, plain, replacing, write_text
from fcjax.studies.common.identity import digest
from fcjax.studies.common.migrations import answers_by_update
from fcjax.studies.common.news import Answer, Told, news_of

FORMAT = 2
ALONE = ""  # the name of a stack that is in no fleet
GONE = "Its log has gone."
_RATE = ("irreversible_per_h", "irreversible_low", "irreversible_high")
_AGES = ("end_age_q05_h", "end_age_q50_h", "end_age_q95_h")


def _key(name: str) -> str:
    """A hash of a stack's name, so a stack that left is not named, yet is known if it returns."""
    return digest(name)[:16]


def _row(update: int, key: str, one: Answer, news: Sequence[Finding]) -> dict[str, Any]:
    """One answer as a row of the history's table, with the ages at its first threshold."""
    ages_h = one.endings[0].ages_h if one.endings else (None, None, None)
    return {
        "update": update,
        "stack": key,
        "end_h": one.end_h,
        "age_h": one.age_h,
        "reference_current": one.reference_current or np.nan,
        **dict(zip((*_RATE, *_AGES), np.array([*one.rate, *ages_h], float), strict=True)),
        "findings": " ".join(found.kind for found in one.findings),
        "news": " ".join(each.kind for each in news),
        "simulated": one.simulated,
    }


@dataclass(frozen=True, eq=False)
class RunHistory:
    """What the runs in one workdir have answered, and the news of the last update."""

    told: Mapping[str, Told] = field(default_factory=dict)  # by `_key`
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    updates: int = 0  # the number of runs that had new data or news
    names: Sequence[str] = ()  # of the last update's stacks
    latest: Mapping[str, Sequence[Finding]] = field(default_factory=dict)  # its news, by `_key`
    gone: Sequence[str] = ()  # the stacks whose going was among that news

    def answer(self, name: str) -> Answer | None:
        return self.told.get(_key(name), Told()).answer

    def dropped_h(self, name: str) -> float:
        """How much later a stack's dated log now begins than it once did."""
        told = self.told.get(_key(name), Told())
        return (told.answer.zero_h or 0) - told.zero_h if told.answer and told.zero_h else 0.0

    def after(self, answers: Mapping[str, Answer | str]) -> "RunHistory":
        """The history after a run that gave each stack, by name, an answer or a reason for none."""
        gone = [name for name in self.names if name not in answers]
        by_name = {**answers, **dict.fromkeys(gone, GONE)}
        new = self._updated({_key(name): now for name, now in by_name.items()})
        is_update = new.updates > self.updates
        return replace(new, names=list(answers), gone=gone if is_update else self.gone)

    def _updated(self, by_key: Mapping[str, Answer | str]) -> "RunHistory":
        """With these answers added. Without new data or news, the last update stays the latest."""
        told, latest, rows = dict(self.told), {}, []
        for key, now in by_key.items():
            was = told.get(key, Told())
            told[key], news = news_of(was, now)
            if news and self.updates:  # nothing in a first run is news
                latest[key] = news
            same = was.answer and not was.silence and (was.answer.data, [*was.answer.unread])
            if isinstance(now, Answer) and (news or same != (now.data, [*now.unread])):
                rows.append(_row(self.updates, key, now, latest.get(key, ())))
        if not (rows or latest):
            return replace(self, told=told)
        table = pd.concat([self.rows, pd.DataFrame(rows)], ignore_index=True) if rows else self.rows
        return RunHistory(told, table, self.updates + 1, latest=latest)

    @property
    def news(self) -> list[Finding]:
        """The news of the latest update. In a fleet, each item's subject is its stack."""
        return [
            each if name == ALONE else replace(each, subject=name, text=f"{name}: {each.text}")
            for name in dict.fromkeys((*self.names, *self.gone))
            for each in self.latest.get(_key(name), ())
        ]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each answer of the present stacks, with the ages at its first threshold."""
        stacks = self.rows["stack"].map({_key(name): name for name in self.names})
        table = self.rows.assign(stack=stacks)[stacks.notna()].reset_index(drop=True)
        return table.drop(columns="stack") if ALONE in self.names else table

    def write(self, workdir: Path) -> None:
        with replacing(workdir / HISTORY_ROWS) as draft:
            self.rows.to_parquet(draft)
        stored = plain(dataclasses.asdict(replace(self, rows=None)))  # type: ignore[arg-type]
        write_text(workdir / HISTORY, json.dumps({"format": FORMAT, **stored}, allow_nan=False))

    @classmethod
    def read(cls, workdir: Path) -> "RunHistory":
        if not (path := workdir / HISTORY).exists():
            return cls()
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] > FORMAT:
                raise UserError(f"{path} was written by a newer fcjax. Upgrade fcjax.")
            if stored["format"] == 1:
                return functools.reduce(cls._updated, answers_by_update(stored), cls())
            # With every field required, since a default would silently empty the history.
            fields = {each.name: stored[each.name] for each in dataclasses.fields(cls)}
            history = msgspec.convert(fields | {"rows": pd.DataFrame()}, cls)
            # A kill may have come between the writing of the two files.
            finished = [("update", "<", history.updates)]
            path = workdir / HISTORY_ROWS
            return replace(history, rows=pd.read_parquet(path, filters=finished))
        except UserError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, FileNotFoundError):
            raise UserError(
                f"{path} is damaged. Restore it, or move {HISTORY} away to begin a new history."
            ) from None
