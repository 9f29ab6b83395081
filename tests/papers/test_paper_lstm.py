import numpy as np

import fcjax
from fcjax.papers.ensaco.model import next_readings


def test_it_learns_a_level_from_a_sensors_level_whatever_the_padding():
    # Far slower than the mean that `History.sensors` departs from, and a step ahead of the target.
    cause = np.sin(np.arange(201) / 15)
    record = fcjax.Record.from_values(3 + cause[:-1] / 10, sensors={"cause": cause[1:]})
    model, chosen = fcjax.build("paper_lstm", hidden=8), {"dropout": 0.0}
    fitted = fcjax.fit_at(model, record, 150, (), hyperparameters=chosen, inputs=["cause"])
    whole = fcjax.prepare(record, 200, (), scaling=fitted.scaling, length=200)
    levels = whole.history.sensor_levels[:, 0] * fitted.scaling.sensors["cause"]
    np.testing.assert_allclose(levels, cause[1:] - cause[1], atol=1e-5)
    in_one_pass = whole.to_unit(next_readings(fitted.state, whole.history))
    assert fcjax.rmse(record.values[150:], in_one_pass[149:-1]) < 0.005
    issued = [fcjax.forecast_at(fitted, record, hour, 1, ()).point[0] for hour in (150, 180)]
    np.testing.assert_allclose(issued, in_one_pass[[149, 179]], atol=1e-5)
