"""A workdir's history: what has been told of each stack, and a row for each earlier answer."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fcjax.data.findings import Finding
from fcjax.errors import UserError
from fcjax.runtime.workdir import HISTORY, HISTORY_ROWS, plain, replacing, write_text
from fcjax.studies.common.identity import digest
from fcjax.studies.common.news import Answer, Ending, Event, Told, news_of

FORMAT = 2
ALONE = ""  # the name of a stack that is in no fleet
GONE = "Its log has gone."
_RATE = ("irreversible_per_h", "irreversible_low", "irreversible_high")
_AGES = ("end_age_q05_h", "end_age_q50_h", "end_age_q95_h")


def _key(name: str) -> str:
    """A stack that leaves a fleet leaves no name behind, yet finds its history if it returns."""
    return digest(name)[:16]


def _row(update: int, key: str, one: Answer, news: Sequence[Finding]) -> dict[str, Any]:
    ages_h = np.array(one.endings[0].ages_h if one.endings else [None] * 3, float)
    return {
        "update": update,
        "stack": key,
        "end_h": one.end_h,
        "age_h": one.age_h,
        "reference_current": one.reference_current or np.nan,
        **dict(zip((*_RATE, *_AGES), (*one.rate, *ages_h), strict=True)),
        "findings": " ".join(found.kind for found in one.findings),
        "news": " ".join(each.kind for each in news),
        "simulated": one.simulated,
    }


@dataclass(frozen=True, eq=False)
class RunHistory:
    told: Mapping[str, Told] = field(default_factory=dict)  # by `_key`
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    updates: int = 0  # the runs that had new data or news
    names: Sequence[str] = ()  # of the last update's stacks
    latest: Mapping[str, Sequence[Finding]] = field(default_factory=dict)  # its news, by `_key`
    gone: Sequence[str] = ()  # the stacks whose going was among that news

    def answer(self, name: str) -> Answer | None:
        return self.told.get(_key(name), Told()).answer

    def after(self, answers: Mapping[str, Answer | str]) -> "RunHistory":
        """A run with no new data and no news is no update, and keeps the last one's news."""
        gone = [name for name in self.names if name not in answers]
        told, latest, rows = dict(self.told), dict[str, list[Finding]](), []
        for name, now in {**answers, **dict.fromkeys(gone, GONE)}.items():
            was = told.get(key := _key(name), Told())
            told[key], news = news_of(was, now)
            latest |= {key: news} if news and self.updates else {}
            is_new = isinstance(now, Answer) and not (was.answer and was.answer.data == now.data)
            if isinstance(now, Answer) and (is_new or news):
                rows.append(_row(self.updates, key, now, latest.get(key, ())))
        if not (rows or latest):
            return replace(self, told=told, names=list(answers))
        table = pd.concat(
            [self.rows, pd.DataFrame(rows)] if rows else [self.rows], ignore_index=True
        )
        return RunHistory(told, table, self.updates + 1, list(answers), latest, gone)

    @property
    def news(self) -> list[Finding]:
        """That of the latest update. In a fleet its subject is the stack."""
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
                return _from_format_1(stored)
            told = {key: _told(**each) for key, each in stored["told"].items()}
            latest = {
                key: [Finding(**one) for one in news] for key, news in stored["latest"].items()
            }
            # A kill may have come between the writing of the two files.
            rows = pd.read_parquet(
                path := workdir / HISTORY_ROWS, filters=[("update", "<", stored["updates"])]
            )
            return cls(told, rows, stored["updates"], stored["names"], latest, stored["gone"])
        except UserError:
            raise
        except (ValueError, FileNotFoundError, KeyError, TypeError, AttributeError):
            raise UserError(
                f"{path} is damaged. Restore it, or move {HISTORY} away to begin a new history."
            ) from None


def _answer(endings: list[dict], findings: list[dict], rate: list, **rest: Any) -> Answer:
    ends, found = [Ending(**one) for one in endings], [Finding(**one) for one in findings]
    # JSON has null for NaN.
    return Answer(endings=ends, findings=found, rate=np.array(rate, float).tolist(), **rest)


def _told(answer: dict | None, events: list[dict], **rest: Any) -> Told:
    return Told(_answer(**answer) if answer else None, [Event(**each) for each in events], **rest)


def _from_format_1(stored: dict) -> RunHistory:
    """That format kept every answer whole, so the news is worked out again from them."""
    told, latest, rows = {}, dict[str, list[Finding]](), []
    for key, track in stored["stacks"].items():
        told[key] = Told()
        for entry in track["entries"]:
            answer = _answer(**entry["answer"] | {"extent": track["extent"]})
            told[key], news = news_of(told[key], answer)
            rows.append(_row(entry["update"], key, answer, news if entry["update"] else ()))
            latest |= {key: news} if 0 < entry["update"] == stored["updates"] - 1 else {}
    table = pd.DataFrame(rows).sort_values("update", kind="stable", ignore_index=True)
    return RunHistory(told, table, int(stored["updates"]), latest=latest)
