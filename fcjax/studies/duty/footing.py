"""Brings tests and duties to one footing: loads as shares of the rated one, and every stress."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fcjax.errors import UserError, listing
from fcjax.studies.duty.campaign import load_ratios
from fcjax.studies.duty.law import Law
from fcjax.studies.stacks.exposure import OF_RATED, stress_columns
from fcjax.studies.stacks.trial import Trial

RATED_SHARE = 0.98  # of a test's hours lie at or below the highest load that it regularly held
UNKNOWN_C = 70.0  # only differences from it matter
TOGETHER = 0.98
OVERLOAD = 1.2  # times the rated load


@dataclass
class Footing:
    trials: Sequence[Trial]
    named: Sequence[str]
    rated_current: float | None = None  # A
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._by_area = all(one.area_cm2 or one.current_unit == "A/cm²" for one in self.trials)
        self._tables = [
            self._in_one_unit(pd.DataFrame(one.exposure, dtype=float), one.current_unit, one)
            for one in self.trials
        ]
        first = self.trials[0]
        self._rated = float(np.fmax.reduce(list(map(_highest, self._tables))))
        if self.rated_current:
            self._rated = self.rated_current / ((self._by_area and first.area_cm2) or 1)
        elif np.isfinite(self._rated) and not self.named:
            self.notes.append(
                f"The rated load is {self._rated:.3g} {'A/cm²' if self._by_area else 'A'}, "
                "the highest that a test regularly held. duty.rated_current changes that."
            )
        if load_ratios(self.trials).max() > 0.05:
            self.notes.append(
                "Health is read at different loads. Each loss is taken to the highest by the "
                "square root of the load, with the doubt in that. Set data.reference_current if "
                "all the tests visit one."
                + ("" if self._by_area else " Give data.area_cm2 if their areas differ.")
            )
        whole = pd.concat(self._tables).dropna(subset="stress 0")
        self._celsius = (
            np.average(whole["stress 0"], weights=whole["hours"]) if len(whole) else None
        )

    def _in_one_unit(self, table: pd.DataFrame, unit: str, stack: Trial) -> pd.DataFrame:
        if unit == OF_RATED:
            return table.assign(**(table[["load", "swung"]] * self._rated))
        if (unit == "A/cm²" and not self._by_area) or (
            unit == "A" and self._by_area > bool(stack.area_cm2)
        ):
            raise UserError("Some loads are in A, and some in A/cm². Set data.area_cm2.")
        area = (unit == "A" and self._by_area and stack.area_cm2) or 1
        return table.assign(load=table["load"] / area, swung=table["swung"] / area)

    def _completed(self, tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
        lacking = [name for name, table in tables.items() if table["stress 0"].isna().any()]
        if self._celsius is None and not self.named:
            note = (
                "No test gives its temperature, so each duty is taken to be as warm as they were."
            )
            self.notes += [note] * (note not in self.notes)
            tables = {name: t.assign(**{"stress 0": UNKNOWN_C}) for name, t in tables.items()}
        elif lacking and not self.named:
            self.notes.append(
                f"No column gives the temperature of {listing(lacking)}, so the tests' mean of "
                f"{self._celsius:.0f} °C stands in."
            )
            tables = {name: t.fillna({"stress 0": self._celsius}) for name, t in tables.items()}
        return {
            name: t.assign(load=t["load"] / self._rated, swung=(t["swung"] / self._rated).fillna(0))
            for name, t in tables.items()
        }

    def tests(self, fixed: pd.DataFrame) -> list[pd.DataFrame]:
        """`fixed` gives stresses by a test's name, for the logs that lack them."""
        tables = {one.name: table for one, table in zip(self.trials, self._tables, strict=True)}
        tables |= {n: tables[n].fillna(row) for n, row in fixed.iterrows() if n in tables}
        for stress, column in zip(self.named, stress_columns(self.named), strict=False):
            if lacking := [name for name, table in tables.items() if table[column].isna().any()]:
                raise UserError(
                    f"duty.stresses names {stress!r}, but no column of numbers gives that for "
                    f"{listing(lacking, 3)}. Add it to the logs or to fleet.stacks, or check the "
                    "name with fcjax inspect."
                )
        return list(self._completed(tables).values())

    def duties(self, tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
        if tables and not self.named:
            if np.isnan(self._rated):
                raise UserError(
                    "No test has a column of current, so a duty's load cannot be compared with "
                    "theirs. Name it in data.current, or the stresses in duty.stresses."
                )
            tables = {
                name: self._in_one_unit(table, table["current_unit"].iloc[0], self.trials[0])
                for name, table in tables.items()
            }
            loads = {name: _highest(table) / self._rated for name, table in tables.items()}
            if beyond := [name for name, load in loads.items() if load > OVERLOAD]:
                self.notes.append(
                    f"The load of {listing(beyond)} is up to {max(loads.values()):.2g} times the "
                    "rated one, and counts as no more than high load. If that stack is larger, "
                    "give the profile as a current density."
                )
            if unbroken := [name for name, table in tables.items() if not table["starts"].any()]:
                self.notes.append(
                    f"No stop shows in {listing(unbroken)}, so it repeats with no starts. If it "
                    "has any, let a profile end with a rest, or give a table its starts."
                )
        return self._completed(tables)


def _highest(table: pd.DataFrame) -> float:
    return np.quantile(table["load"], RATED_SHARE, weights=table["hours"], method="inverted_cdf")


def changed(table: pd.DataFrame, law: Law, hotter_k: float, starts_times: float) -> pd.DataFrame:
    heat = [f"stress {at}" for at, one in enumerate(law.stresses) if one.kind == "temperature"]
    if hotter_k and not heat:
        raise UserError("duty.hotter_k is set, but none of duty.stresses is a temperature.")
    return table.assign(starts=starts_times * table["starts"], **(table[heat] + hotter_k))


def design_notes(law: Law, tests: Sequence[pd.DataFrame]) -> list[str]:
    """On the stresses whose effects these tests cannot show, or cannot tell apart."""
    whole = pd.concat(tests)
    varied = [one.varies for one in law.stresses]
    notes = [
        f"The tests never vary in {one.name}, so they say nothing of its effect."
        for one in law.stresses
        if not one.varies
    ]
    if sum(varied) > 1:
        names = [one.name for one in law.stresses if one.varies]
        values = whole[stress_columns([one.name for one in law.stresses])].loc[:, varied]
        ties = np.maximum(*(values.corr(how).abs().to_numpy() for how in ("pearson", "spearman")))
        notes += [
            f"{names[a]} and {names[b]} always vary together, so the tests show only their joint "
            "effect."
            for a, b in np.argwhere(np.triu(ties > TOGETHER, 1))
        ]
    return notes
