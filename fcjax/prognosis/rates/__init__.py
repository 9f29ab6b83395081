"""How fast a stack ages, and how much of that comes back. docs/rates.md has the model."""

from fcjax.prognosis.rates.estimate import degradation_rates
from fcjax.prognosis.rates.result import Estimate, Rate, Rates, Recovery
from fcjax.prognosis.rates.units import cell_uv_factor

__all__ = ["Estimate", "Rate", "Rates", "Recovery", "cell_uv_factor", "degradation_rates"]
