"""Polarisation curves: real rates and forecasts, and how often simulated shares are covered.

    python experiments/curves.py --data DIR

Each real stack's later curves are forecast from its first five, beside a line at each current.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from common import output_folder, parser_for

import fcjax
from fcjax.studies.curves.analyse.levels import common_grid, voltages_at
from fcjax.studies.curves.analyse.rates import rates_at

AGES_H = {
    "FC1": [0, 48, 185, 348, 515, 658, 823, 991],
    "FC2": [0, 35, 182, 343, 515, 666, 830, 1016],
}
KNOWN = 5


def real(name: str, curves: fcjax.Curves, currents: list[float]) -> str:
    past, later_h = replace(curves, curves=curves.curves[:KNOWN]), curves.ages_h[KNOWN:]
    grid = common_grid(past, 0)
    volts = voltages_at(curves, grid)
    bands = np.array([fcjax.forecast_curve(past, age, grid).quantiles for age in later_h])
    slope, start = np.polyfit(past.ages_h, volts[:KNOWN], 1)
    guesses, true = (bands[:, 1], start + slope * later_h[:, None]), volts[KNOWN:]
    ours, line = (1e3 * fcjax.rmse(true, guess) / curves.cells for guess in guesses)
    covered = np.mean((bands[:, 0] <= true) & (true <= bands[:, 2]))
    rates = [1e6 * r.stack.per_h / curves.cells for r in rates_at(curves, currents)]
    return (
        f"{name}: {np.round(rates, 1)} µV/h per cell at {currents} {curves.current_unit}. Forecast "
        f"RMSE {ours:.2f} mV per cell, a line's {line:.2f}; the band covers {covered:.0%}."
    )


def simulated(count: int, resistance: bool) -> str:
    rows = []
    for seed in range(1000, 1000 + count):
        table, truth = fcjax.simulate_curves(seed=seed, resistance=resistance)
        found = fcjax.analyse_curves(fcjax.read_curves(table), rated_current=truth.rated_current)
        for term, share in truth.shares.items():
            low, _, high = found.split.terms[term].share
            rows.append((low <= share <= high, high - low))
    covered, widths = np.transpose(rows)
    return (
        f"{count} simulated stacks, {'with' if resistance else 'no'} resistance: the shares' "
        f"intervals cover {covered.mean():.0%}, with a median width of {np.median(widths):.2f}."
    )


def main() -> None:
    arguments = parser_for("curves", __doc__).parse_args()
    count = 1 if arguments.quick else 500 if arguments.full else 60
    lines = [simulated(count, resistance) for resistance in (False, True)]
    if arguments.data and not arguments.quick:
        data = Path(arguments.data)
        for name, ages_h in AGES_H.items():
            curves = fcjax.read_curves(data / "phm2014" / "polarisation" / f"{name}_*", ages_h)
            lines.append(real(name, curves, [20, 45, 70]))
        for spectra in (data / "phm2014" / "impedance.csv", None):
            rise = np.round(fcjax.analyse_curves(curves, impedance=spectra).resistance_rise, 4)
            lines.append(f"{name}'s resistance rose {rise} Ω cm², with spectra: {bool(spectra)}.")
        curves = fcjax.read_curves(data / "zsw" / "polarisation.csv").comparable()
        lines.append(real("ZSW", curves, [0.18, 0.9, 1.8]))
    (output_folder(arguments) / "results.txt").write_text("\n".join(lines) + "\n", "utf-8")
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
