# The public API. __init__.py loads each of these names on first use.
from .ageing.foresight import size_test as size_test
from .ageing.life.crossing import (
    Recoveries as Recoveries,
    levels_ahead as levels_ahead,
    lives as lives,
)
from .ageing.life.learning import fit_priors as fit_priors
from .ageing.life.remaining import remaining_life as remaining_life
from .ageing.paths import Pace as Pace, PathPrior as PathPrior
from .ageing.priors import AgeingPriors as AgeingPriors
from .ageing.rates import degradation_rates as degradation_rates
from .ageing.result import Posterior as Posterior
from .ageing.sampling import sample_record as sample_record
from .ageing.status import initial_value as initial_value
from .api import Run as Run, run as run
from .blocks.arrays import QUANTILES as QUANTILES
from .blocks.dropout import Dropout as Dropout, dropout as dropout
from .blocks.encoder import (
    RecoveryEncoder as RecoveryEncoder,
    recovery_bias as recovery_bias,
    sinusoidal_positions as sinusoidal_positions,
)
from .blocks.lstm import LSTM as LSTM
from .blocks.metrics import (
    coverage as coverage,
    crps as crps,
    mae as mae,
    mape_percent as mape_percent,
    rmse as rmse,
)
from .blocks.reservoir import make_reservoir as make_reservoir, run_reservoir as run_reservoir
from .blocks.ridge import ridge as ridge
from .blocks.shapley import shapley_values as shapley_values
from .blocks.smoothing import smooth as smooth, smooth_between as smooth_between
from .config.resolve import preset as preset
from .data.curve import Curve as Curve, Curves as Curves
from .data.health.derive import read_record as read_record
from .data.health.planned import read_planned as read_planned
from .data.record import Record as Record
from .data.recoveries import detect_recoveries as detect_recoveries
from .data.schedule import recovery_spacing as recovery_spacing
from .errors import UserError as UserError
from .forecast.calibrate import calibrate as calibrate, quantiles as quantiles
from .forecast.fit import fit_at as fit_at
from .forecast.issue import attention_at as attention_at, forecast_at as forecast_at
from .forecast.models.blend import blend as blend
from .forecast.models.module import from_module as from_module
from .forecast.models.pretrained.confidence import recovery_confidence as recovery_confidence
from .forecast.models.pretrained.weights import Weights as Weights, load_weights as load_weights
from .forecast.models.statespace.posterior import filter_history as filter_history
from .forecast.models.statespace.priors import Priors as Priors
from .forecast.preparation import History as History, prepare as prepare
from .forecast.protocol import Forecaster as Forecaster, Levels as Levels
from .forecast.registry import MODELS as MODELS, build as build, register as register
from .forecast.tuning.fine_tuning import (
    FINE_TUNING_SPACE as FINE_TUNING_SPACE,
    FineTuned as FineTuned,
    fine_tune as fine_tune,
)
from .forecast.tuning.population import Population as Population, Tuning as Tuning
from .forecast.tuning.search import Search as Search
from .forecast.tuning.validation import make_validation as make_validation
from .runtime.devices import use_all_cores as use_all_cores
from .runtime.population_map import PopulationMap as PopulationMap
from .simulate.curves import simulate_curves as simulate_curves
from .simulate.cycle import simulate_cycle as simulate_cycle
from .simulate.stack import simulate_stack as simulate_stack
from .simulate.vehicle import simulate_vehicle as simulate_vehicle
from .studies.common.comparison import Comparison as Comparison
from .studies.curves.analyse.analysis import analyse_curves as analyse_curves
from .studies.curves.analyse.forecast import forecast_curve as forecast_curve
from .studies.curves.fit.equation import (
    CurveParameters as CurveParameters,
    curve_losses as curve_losses,
    curve_voltage as curve_voltage,
)
from .studies.curves.fit.fit import Ohmic as Ohmic, fit_curves as fit_curves
from .studies.curves.read.reading import read_curves as read_curves
from .studies.curves.read.spectra import high_frequency_resistance as high_frequency_resistance
from .studies.prognosis.evidence import phm_score as phm_score
from .studies.sweep.backtest import backtest as backtest
from .swarms.adapters import from_evosax as from_evosax, from_optuna as from_optuna
from .swarms.ants import aco as aco, ensaco as ensaco
from .swarms.minimise import minimise as minimise
from .swarms.particles import pso as pso
from .swarms.protocol import Swarm as Swarm
from .swarms.registry import SWARMS as SWARMS
from .swarms.space import Dimension as Dimension
from .swarms.uniform import random_search as random_search

__version__: str
