"""Four curves of a known law, as tables and as files."""

import numpy as np
import pandas as pd

AGES_H = [0, 48, 250, 1000]
AMPS = np.array([4.0, 10, 20, 40, 60, 80, 100, 130, 160])


def cell_volts(amps, age_h):
    return 0.98 - 0.03 * np.log1p(amps / 0.3) - 8e-4 * amps - 2e-5 * age_h * (1 + amps / 100)


def curve(age_h, amps=AMPS):
    return pd.DataFrame({"Current (A)": amps, "Stack voltage (V)": 4 * cell_volts(amps, age_h)})


def table(make=curve):
    return pd.concat([make(age).assign(**{"Age (h)": age}) for age in AGES_H], ignore_index=True)


def one_file_each(folder, make=curve, name="pola_{}h.csv", **options):
    for age_h in AGES_H:
        make(age_h).to_csv(folder / name.format(age_h), index=False, **options)
    return folder
