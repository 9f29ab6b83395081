import jax
import pytest

import fcjax
from fcjax.forecast.fit import FitJob, compile_fits, fit_together


@pytest.mark.parametrize("count", [1, 2])
def test_fits_that_were_compiled_ahead_compile_nothing_more(stack, caplog, count):
    model, record = fcjax.build("esn", units=5 + count), stack[0]

    def jobs(chosen):
        return [FitJob(record, 200, (), chosen, (), seed) for seed in range(count)]

    def compiles(work, chosen):
        caplog.clear()
        with jax.log_compiles():
            work(model, jobs(chosen), jax.devices())
        done = [line for line in caplog.messages if line.startswith("Finished XLA compilation")]
        return sum("fit" in line or "on_one_device" in line for line in done)

    assert compiles(compile_fits, {}) == 1
    assert compiles(fit_together, {next(iter(model.space)): 0.5}) == 0
