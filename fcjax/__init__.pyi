# The public API. __init__.py loads each of these names on first use.
from fcjax.ageing.paths import Pace as Pace, PathPrior as PathPrior
from fcjax.ageing.priors import AgeingPriors as AgeingPriors
from fcjax.ageing.rates import degradation_rates as degradation_rates
from fcjax.ageing.recoveries import detect_recoveries as detect_recoveries
from fcjax.ageing.result import Posterior as Posterior
from fcjax.api import Run as Run, run as run
from fcjax.config import preset as preset
from fcjax.curve import Curve as Curve, Curves as Curves
from fcjax.curves.analyse.analysis import analyse_curves as analyse_curves
from fcjax.curves.analyse.forecast import forecast_curve as forecast_curve
from fcjax.curves.fit.equation import (
    CurveParameters as CurveParameters,
    curve_losses as curve_losses,
    curve_voltage as curve_voltage,
)
from fcjax.curves.fit.fit import Ohmic as Ohmic, fit_curves as fit_curves
from fcjax.curves.read.reading import read_curves as read_curves
from fcjax.curves.read.spectra import high_frequency_resistance as high_frequency_resistance
from fcjax.errors import UserError as UserError
from fcjax.evaluate.backtest import backtest as backtest
from fcjax.evaluate.metrics import (
    coverage as coverage,
    crps as crps,
    mae as mae,
    mape_percent as mape_percent,
    rmse as rmse,
)
from fcjax.forecast.calibrate import calibrate as calibrate, quantiles as quantiles
from fcjax.forecast.fit import fit_at as fit_at
from fcjax.forecast.issue import forecast_at as forecast_at
from fcjax.health.derive import read_record as read_record
from fcjax.models.blend import blend as blend
from fcjax.models.encoder import (
    RecoveryEncoder as RecoveryEncoder,
    recovery_bias as recovery_bias,
    sinusoidal_positions as sinusoidal_positions,
)
from fcjax.models.esn import make_reservoir as make_reservoir, run_reservoir as run_reservoir
from fcjax.models.pretrained.confidence import recovery_confidence as recovery_confidence
from fcjax.models.pretrained.weights import Weights as Weights, load_weights as load_weights
from fcjax.models.protocol import QUANTILES as QUANTILES, Forecaster as Forecaster, Levels as Levels
from fcjax.models.recurrence import LSTM as LSTM
from fcjax.models.registry import MODELS as MODELS, build as build, register as register
from fcjax.models.ridge import ridge as ridge
from fcjax.models.statespace.posterior import filter_history as filter_history
from fcjax.models.statespace.priors import Priors as Priors
from fcjax.parallel import PopulationMap as PopulationMap
from fcjax.preparation import History as History, prepare as prepare
from fcjax.prognosis.evidence import phm_score as phm_score
from fcjax.prognosis.learning import fit_priors as fit_priors
from fcjax.prognosis.lives import (
    Recoveries as Recoveries,
    levels_ahead as levels_ahead,
    lives as lives,
)
from fcjax.prognosis.remaining_life import remaining_life as remaining_life
from fcjax.prognosis.sizing import size_test as size_test
from fcjax.prognosis.status import initial_value as initial_value
from fcjax.record import Record as Record
from fcjax.runtime import use_all_cores as use_all_cores
from fcjax.schedule import recovery_spacing as recovery_spacing
from fcjax.simulate.curves import simulate_curves as simulate_curves
from fcjax.simulate.cycle import simulate_cycle as simulate_cycle
from fcjax.simulate.prior import sample_record as sample_record
from fcjax.simulate.stack import simulate_stack as simulate_stack
from fcjax.simulate.vehicle import simulate_vehicle as simulate_vehicle
from fcjax.smoothing import smooth as smooth, smooth_between as smooth_between
from fcjax.space import Dimension as Dimension
from fcjax.swarms import (
    SWARMS as SWARMS,
    Swarm as Swarm,
    aco as aco,
    ensaco as ensaco,
    minimise as minimise,
    pso as pso,
    random_search as random_search,
)
from fcjax.tuning.fine_tuning import (
    FINE_TUNING_SPACE as FINE_TUNING_SPACE,
    FineTuned as FineTuned,
    fine_tune as fine_tune,
)
from fcjax.tuning.population import Population as Population, Tuning as Tuning
from fcjax.tuning.search import Search as Search
from fcjax.tuning.shapley import shapley_values as shapley_values
from fcjax.tuning.validation import make_validation as make_validation

__version__: str
