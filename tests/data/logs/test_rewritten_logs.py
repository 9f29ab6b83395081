"""With decoys, other names, another order and in parts, a log gives its record or a refusal."""

import numpy as np
import pandas as pd

from fcjax.data.health.derive import read_record
from fcjax.errors import UserError

VOLTAGES = ["Utot (V)", "Voltage", "U_stack [mV]", "FC Stack 2 Voltage (V)", "Spannung/V"]
VOLTAGES += ["E_Stack (V)", "Vfc", "Ewe/V", "DUT voltage (V)", "Load voltage (V)", "U_XZ (V)"]
CURRENTS = ["I (A)", "Current", "i_fc", "Stack current [mA]", "Load (A)", "LEM current (A)"]
DECOYS = {
    **dict.fromkeys(["Blower voltage (V)", "U_supply (V)", "Rack (V)", "K3 voltage (V)"], 24.0),
    **dict.fromkeys(["Output voltage (V)", "DC link (V)", "Bus voltage", "Vbat"], 48.0),
    **dict.fromkeys(["Ch9 (V)", "AI0 (V)", "Voltage setpoint (V)", "U_ref (V)"], 1.25),
    **dict.fromkeys(["Pump current (A)", "K3 (A)", "I_set (A)", "Output current (A)"], 4.0),
    **dict.fromkeys(["PT7 (mA)", "Trace heating (W)", "Step time (s)", "Current step"], 12.0),
    **dict.fromkeys(["Min cell voltage (V)", "Valve", "Cycle"], 0.6),
}
PARTS = ["part{n}.csv", "log_{n}.csv", "{n}/log.csv", "log {day:%d.%m.%Y}.csv", "{word}.csv"]


def rewritten(frame, rng):
    """A simulated log's columns under other names, among decoys."""
    voltage, current = rng.choice(VOLTAGES), rng.choice(CURRENTS)
    columns = {
        voltage: frame["Utot (V)"] * (1e3 if "mV" in voltage else rng.choice([1, 1, -1])),
        current: frame["I (A)"] * (1e3 if "mA" in current else rng.choice([1, -1])),
    }
    for cell in range(rng.choice([0, 0, 3, 5])):
        columns[f"Cell {cell + 1} (V)"] = frame["Utot (V)"] / 5
    if rng.random() < 0.3:
        columns["Power (W)"] = frame["Utot (V)"] * frame["I (A)"]
    for name in rng.choice(list(DECOYS), rng.integers(5), replace=False):
        wander = rng.choice([0, 0.002, 0.3]) * rng.uniform(-1, 1, len(frame))
        columns[name] = DECOYS[name] * (1 + wander)
    return pd.DataFrame({name: columns[name] for name in rng.permutation(list(columns))})


def write_parts(table, time_h, folder, rng):
    cuts = [0, *np.sort(rng.choice(np.arange(12, 110, 12), rng.integers(4), replace=False)), None]
    clock, form = rng.choice(["runs on", "restarts", "dates"]), rng.choice(PARTS)
    words = rng.permutation(["oak", "elm", "fir", "yew"])
    for n, (start, end) in enumerate(zip(cuts, cuts[1:], strict=False)):  # noqa: RUF007
        hours = time_h[start:end] - time_h[start] * (clock == "restarts")
        stamps = pd.Timestamp("2024-04-29") + pd.to_timedelta(hours, unit="h")
        time = {"Time": stamps} if clock == "dates" else {"Time (s)": 3600 * hours}
        day = pd.Timestamp("2024-04-29") + pd.Timedelta(days=n)
        path = folder / form.format(n=n + 1, day=day, word=words[n])
        path.parent.mkdir(parents=True, exist_ok=True)
        part = table[start:end].assign(**time)
        part[rng.permutation(part.columns)].to_csv(path, index=False, sep=rng.choice([",", ";"]))


def test_the_same_record_or_a_refusal(frame, cycled, tmp_path):
    logs = [(log, read_record(log.drop(columns="T (°C)"))) for log in (frame, cycled)]
    refused = 0
    for seed in range(60):
        rng, (log, expected) = np.random.default_rng(seed), logs[seed % 2]
        write_parts(rewritten(log, rng), log["Time (h)"], tmp_path / str(seed), rng)
        try:
            record = read_record(tmp_path / str(seed))
        except UserError:
            refused += 1
            continue
        np.testing.assert_array_equal(record.time_h, expected.time_h, f"seed {seed}")
        np.testing.assert_allclose(record.values, expected.values, 1e-6, err_msg=f"seed {seed}")
        assert record.reference_current == expected.reference_current, seed
    assert refused <= 15  # or refusing every log would pass
