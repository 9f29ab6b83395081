"""Knows an impedance spectrum by its shape, and takes its high-frequency resistance."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fcjax.blocks.arrays import Floats

_MIN_FREQUENCIES = 3
_MIN_TESTED = 10  # fewer points fit anything
_MIN_DECADES = 1.0
_MAX_MISFIT = 0.1
_MAX_COLUMNS = 20  # whose pairs are tried
_PARTS = {
    "frequency": r"freq|^f\b|hz",
    "phase": r"phase|phz|\bphi|theta|angle|winkel|[φθ]|\b(deg|rad)\b|°(?! ?[cf])",
    "modulus": r"\|z\||^z? ?(mod|mag|abs)|betrag",
    "imaginary": r"^-? ?(z ?(''|\"|′′|im|i\b|2\b)|im ?z?\b|imag)",
    "real": r"^(z ?('|′|re|r\b|1\b)|re ?z?\b|real)",
}


class SpectrumColumns(NamedTuple):
    frequency: str
    first: str  # the real part, or the modulus
    second: str  # the imaginary part, or the phase
    radians_per: float = 0.0  # of the phase; 0 in Cartesian form

    @property
    def parts(self) -> tuple[str, str]:
        return ("modulus", "phase") if self.radians_per else ("real", "imaginary")

    @property
    def is_named_so(self) -> bool:
        return (part_named(self.first), part_named(self.second)) == self.parts

    def impedance(self, rows: pd.DataFrame) -> NDArray[np.complex128]:
        first, second = rows[self.first].to_numpy(float), rows[self.second].to_numpy(float)
        if self.radians_per:
            return first * np.exp(1j * self.radians_per * second)
        return first + 1j * second


def high_frequency_resistance(frequency: Floats, real: Floats, imaginary: Floats) -> float:
    """Where a spectrum crosses the real axis, between its inductive tail and its arc.

    One that starts on its arc has no crossing, and gives the real part at its highest frequency.
    Either sign of the imaginary part will do.

    Args:
        frequency: In any order. Rows at 0 Hz are left out, and so are those with no impedance.
        real: The impedance's real part.
        imaginary: Its imaginary part.

    Returns:
        The resistance, in the unit of `real`.

    Example:
        >>> high_frequency_resistance(np.array([1e4, 1e3, 1]), np.r_[4.0, 5, 9], np.r_[1.0, -1, -3])
        4.5
    """
    frequency, real, imaginary = (np.asarray(each, float) for each in (frequency, real, imaginary))
    measured = np.flatnonzero((frequency > 0) & (np.hypot(real, imaginary) > 0))
    order = measured[np.argsort(frequency[measured])[::-1]]
    real, imaginary = real[order], imaginary[order]
    # Lossy cables raise the real part at the top, so the arc begins where that is least.
    foot = int(pd.Series(real).rolling(5, center=True, min_periods=1).median().argmin())
    on_arc = real[foot:] > real[foot:].min() + 0.3 * np.ptp(real[foot:])
    arc = imaginary * np.sign(np.sign(imaginary[foot:][on_arc]).sum() or 1.0)
    crossings = np.flatnonzero((arc[:-1] < 0) & (arc[1:] >= 0))
    crossings = crossings[crossings < foot][-1:] if arc[foot] >= 0 else crossings[crossings >= foot]
    if not len(crossings):
        return float(real[0 if arc[foot] >= 0 else foot])
    around = slice(crossings[0], crossings[0] + 2)
    return float(np.interp(0, arc[around], real[around]))


def part_named(name: str) -> str:
    """What a column's name says that it holds of a spectrum, or ""."""
    plain = re.sub(r"[_(\[]", " ", unicodedata.normalize("NFKC", name).casefold())
    return next((part for part, form in _PARTS.items() if re.search(form, plain)), "")


def spans_decades(frequency: Floats) -> bool:
    distinct = np.unique(frequency[frequency > 0])
    return len(distinct) >= _MIN_FREQUENCIES and np.ptp(np.log10(distinct)) >= _MIN_DECADES


def split_spectra(frequency: Floats) -> list[NDArray[np.intp]]:
    """The rows of each spectrum. One begins where the frequency leaps back, or repeats."""
    steps = np.diff(np.log(frequency), prepend=np.log(frequency[:1]))
    onward = steps * np.sign(np.sign(steps).sum())
    number = np.cumsum(onward < -0.5 * np.ptp(np.log(frequency)))
    if np.mean(onward > 0) < 0.7:
        number = pd.Series(frequency).groupby(frequency).cumcount().to_numpy()
    return [np.flatnonzero(number == own) for own in np.unique(number)]


def find_spectrum(rows: pd.DataFrame) -> SpectrumColumns | None:
    """The columns of a spectrum: by their names, or else those that best pass Kramers-Kronig."""
    parts = {name: part_named(name) for name in rows if rows[name].nunique() > 1}
    named = {part: name for name, part in reversed(parts.items())}
    options = [named["frequency"]] if "frequency" in named else list(parts)[:_MAX_COLUMNS]
    misfits: dict[SpectrumColumns, float] = {}
    for frequency in options:
        # A potentiostat writes zeros where a point failed.
        swept = rows[(rows[frequency] > 0) & ((rows[list(parts)] == 0).sum(axis=1) < 2)]
        swept = swept if 2 * len(swept) > len(rows) else rows[rows[frequency] > 0]
        if not spans_decades(swept[frequency].to_numpy()):
            continue
        one = swept.iloc[max(split_spectra(swept[frequency].to_numpy()), key=len)]
        others = [name for name in parts if name != frequency and one[name].nunique() > 2]
        others = sorted(others, key=lambda name: not parts[name])[:_MAX_COLUMNS]
        misfits |= dict(_misfits(one[:: 1 + len(one) // 200], frequency, others))
    proposed = {columns: misfit for columns, misfit in misfits.items() if columns.is_named_so}
    for candidates in (proposed, misfits):
        if fits := [columns for columns in candidates if misfits[columns] < _MAX_MISFIT]:
            # EC-Lab's admittance, after its impedance, has names and a shape that fit as well.
            cartesian = [c for c in fits if c in proposed and not c.radians_per]
            return cartesian[0] if cartesian else min(fits, key=misfits.__getitem__)
    return min(proposed, key=misfits.__getitem__, default=None) if "frequency" in named else None


def _misfits(
    rows: pd.DataFrame, frequency: str, others: list[str]
) -> Iterator[tuple[SpectrumColumns, float]]:
    """For each pair of columns, the relative residual of a linear Kramers-Kronig fit.

    The fit is a resistor, an inductor and a chain of RC elements, which suits any impedance.
    """
    hertz = rows[frequency].to_numpy(float)
    count = min(int(2 * np.ptp(np.log10(hertz))) + 2, len(hertz) // 2, 30)
    elements = 1 / (1 + 1j * hertz[:, None] / np.geomspace(hertz.min(), hertz.max(), count))
    basis = np.column_stack([np.ones(len(hertz)), 1j * hertz / hertz.max(), elements])
    basis = np.linalg.qr(np.vstack([basis.real, basis.imag]))[0]
    rows = rows[others].ffill().bfill()
    for first, second in permutations(others, 2):
        forms = [0.0, np.pi / 180, 1.0] if rows[first].median() > 0 else []
        for radians_per in forms:
            if radians_per * rows[second].abs().median() > np.pi / 2:
                continue
            columns = SpectrumColumns(frequency, first, second, radians_per)
            z = columns.impedance(rows)
            parts = np.array([[z.real, z.imag], [z.real, -z.imag]])
            fitted = (parts.reshape(2, -1) @ basis @ basis.T).reshape(parts.shape)
            with np.errstate(all="ignore"):
                shares = np.quantile(np.abs(parts - fitted), 0.75, axis=2) / parts.std(axis=2)
            # An arc takes the real part up as the frequency falls.
            is_arc = len(z) >= _MIN_TESTED and hertz[z.real.argmin()] > np.quantile(hertz, 0.25)
            misfit = np.nan_to_num(shares, nan=np.inf).max(axis=1).min()
            yield columns, float(misfit) if is_arc else np.inf
