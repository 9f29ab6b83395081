"""Forecasts of PEM fuel cell ageing, in JAX. docs/api.md describes these names.

They load on first use, so importing fcjax starts no JAX and changes no global state.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "api": "Run run",
    "config": "preset",
    "data.logs": "read_record",
    "data.prepare": "History prepare",
    "data.record": "Record",
    "data.recoveries": "detect_recoveries",
    "data.schedule": "recovery_spacing",
    "data.simulate.stack": "simulate_stack",
    "data.simulate.cycle": "simulate_cycle",
    "data.smoothing": "smooth smooth_between",
    "errors": "UserError",
    "models.encoder": "RecoveryEncoder recovery_bias sinusoidal_positions",
    "models.esn": "make_reservoir run_reservoir",
    "models.protocol": "Forecaster",
    "models.recurrence": "LSTM",
    "models.registry": "MODELS build",
    "models.ridge": "ridge",
    "models.statespace.posterior": "filter_history",
    "parallel": "PopulationMap",
    "evaluate.backtest": "backtest",
    "prognosis.evidence": "phm_score",
    "forecast.issue": "fit_at forecast_at",
    "forecast.calibrate": "calibrate quantiles",
    "prognosis.life": "initial_value",
    "evaluate.metrics": "QUANTILES coverage crps mae mape_percent rmse",
    "prognosis.remaining_life": "remaining_life",
    "prognosis.rates": "degradation_rates",
    "tuning.shapley": "shapley_values",
    "runtime": "use_all_cores",
    "space": "Dimension",
    "swarms": "SWARMS Swarm aco ensaco minimise pso random_search",
    "tuning.population": "Population Tuning",
    "tuning.search": "Search",
    "tuning.validation": "make_validation",
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'fcjax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"fcjax.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
