"""Every setting: how it is read, its default, and what it means. None is unset."""

from typing import Any, NamedTuple

from fcjax.config.values import (
    Reader,
    as_list,
    cell_groups,
    moments,
    non_negative,
    number,
    one_of,
    paths,
    percent,
    positive,
    several,
    share,
    spans,
    text,
    whole,
    yes_or_no,
)
from fcjax.errors import UserError, suggestion
from fcjax.models.registry import MODELS, settings_of
from fcjax.space import Dimension


class Setting(NamedTuple):
    read: Reader
    default: Any
    meaning: str


_seed = whole(0, 2**32 - 1)
_hours = several(number("a number of hours"))


def _model(value: Any) -> str:
    return one_of(*MODELS)(value)  # as they are now, since a config file may register one


def _plans(value: Any) -> tuple:
    return tuple(_hours(plan) for plan in (value.split(";") if isinstance(value, str) else value))


def _axes(value: Any) -> dict[str, list]:
    if not isinstance(value, str):
        return {key: as_list(values) for key, values in dict(value).items()}
    pairs = [axis.partition("=") for axis in value.split(";") if axis.strip()]
    if not all(values for _, _, values in pairs):
        raise ValueError("settings and their values, such as 'model.s=0,0.3,1;model.window=24,48'")
    return {key.strip(): [each.strip() for each in values.split(",")] for key, _, values in pairs}


def _space(value: Any) -> dict[str, str]:
    def written(side: Any) -> str:
        if isinstance(side, Dimension) and not side.options:
            return f"{side.low}..{side.high}{' log' * (side.kind == 'log')}"
        options = [side] if isinstance(side, str) else getattr(side, "options", side)
        return ",".join(map(str, options))

    try:
        sides = _axes(value) if isinstance(value, str) else dict(value)
        return {key.removeprefix("model."): written(side) for key, side in sides.items()}
    except (ValueError, TypeError):
        raise ValueError("names with values or ranges, as in 'hidden=8,16;window=12..48'") from None


def _number_or_word(value: Any) -> Any:
    try:
        return number()(value)
    except ValueError:
        return text(value)


SWARM_CONSTANTS = (
    *("beta", "phi", "eta", "evaporation", "reach", "local_below"),
    *("inertia", "attraction", "top_speed"),
)

# fmt: off
_TABLE: list[tuple[str, Reader, Any, str]] = [
    ("seed", _seed, 0, "The same seed, data and machine give the same result"),

    ("data.path", text, None, "A file, folder or glob. Unset: a simulated stack"),
    ("data.simulator", one_of("stack", "cycle"), "stack",
     "With no path: 5 cells at constant load, or 162 on a stop-and-rest cycle"),
    ("data.target", text, None, "voltage, power or a column's name. Unset: voltage"),
    ("data.time", text, None, "The time column's name"),
    ("data.current", text, None, "The current column's name"),
    ("data.voltage", text, None, "The stack voltage column's name"),
    ("data.time_unit", text, None, "ms, s, min, h, d or cycles, for a file that does not say"),
    ("data.date_order", text, None, "dmy, mdy or ymd, where dates fit more than one"),
    ("data.timezone", text, None, "The zone of stamps that name none, such as Europe/Berlin"),
    ("data.stack", text, None, "The column that tells stacks apart; none if all rows are one's"),
    ("data.decimal", text, None, "point or comma, where numbers fit both"),
    ("data.encoding", text, None, "For text that is not UTF-8, UTF-16 or Windows-1252"),
    ("data.sheet", text, None, "The sheet of a workbook, or the group of a TDMS or MATLAB file"),
    ("data.cells", whole(1, 10_000), None, "Cells in the stack. Unset: from the columns"),
    ("data.area_cm2", positive, None, "Active area, for current density"),
    ("data.end_h", number(), None, "Where to stop reading"),
    ("data.exclude_h", spans, (), "Spans to leave out, such as 0-24,400-450"),
    ("data.age_offset_h", non_negative, None, "Hours run before the log, whose loss counts too"),
    ("data.hour_meter", text, None,
     "The column that counts the stack's hours under load, or none. Unset: from the log"),
    ("data.step_h", positive, None, "The resampling step. Unset: 1, or a sparser log's pace"),
    ("data.recoveries", _hours, None,
     "Hours of the first reading after each recovery, past and planned, or none. Unset: detected"),
    ("data.changes", moments, (), "The hours or dates at which something was changed on purpose"),
    ("data.cell_groups", cell_groups, {}, "Cells by design, as in 'A=1,4,7;B=2,5,8'"),
    ("data.device", one_of("fuel_cell", "electrolyser"), None,
     "What the stack is: fuel_cell or electrolyser. Unset: from the log"),
    ("data.control", one_of("current", "power", "voltage"), None,
     "What the bench held: current, power or voltage. Unset: from the log"),
    ("data.conditions", several(text, r"\s*,\s*"), None,
     "The columns that health is corrected for, or none. Unset: from their names and units"),
    ("data.reference_current", positive, None,
     "The current, in A, at which health is read. Unset: the highest held, or a round one"),

    ("forecast.origin_h", number(), None,
     "Training sees only earlier times. Unset: from forecast.train_fraction"),
    ("forecast.train_fraction", number("above 0 and at most 1", lambda f: 0 < f <= 1), None,
     "The share of the record before the origin. Unset: 1 where a life comes unasked, else 0.8"),
    ("forecast.horizon_h", positive, None,
     "How far each forecast reaches. Unset: one step for the LSTM, else 168"),

    ("features.share", share, 0.05, "The LSTM reads sensors with this share of the Shapley total"),
    ("features.most", whole(0, 32), 5, "The most sensors that it reads"),

    ("model.name", _model, "lstm", ", ".join(MODELS)),
    ("model.path", text, None, "For apply: a saved model, or the workdir that holds it"),
    ("model.weights", text, None,
     "The pretrained network's: a finetune run's workdir, or an .npz file. Unset: shipped"),
    ("model.window", whole(1, 1024), None, "Steps that a forecast reads"),
    ("model.steps", whole(1, 100_000), None, "Adam steps"),
    ("model.batch", whole(1, 1024), None, "Stretches in each Adam step"),
    ("model.learning_rate", positive, None, "Adam's learning rate"),
    ("model.hidden", whole(1, 1024), None, "LSTM units"),
    ("model.dense", whole(1, 1024), None, "Width of the dense layer"),
    ("model.stretch", whole(1, 10_000), None, "Steps in each training stretch"),
    ("model.dropout", number("from 0 to below 1", lambda p: 0 <= p < 1), None, "Dropout rate"),
    ("model.s", share, None, "Attention kept for readings before a recovery: 0 none, 1 all"),
    ("model.width", whole(1, 512), None, "Width of the encoder"),
    ("model.heads", whole(1, 64), None, "Attention heads"),
    ("model.layers", whole(1, 12), None, "Encoder layers"),
    ("model.rollout", whole(1, 1024), None, "Steps in each training forecast"),
    ("model.members", whole(1, 64), None, "Networks averaged"),
    ("model.signal", yes_or_no, None, "Whether the model is told of recoveries"),
    ("model.bound", non_negative, None, "The most a network adds per step, in typical departures"),
    ("model.pull", share, None, "The share of a departure from the trend that fades each step"),
    ("model.units", whole(1, 4096), None, "Size of the reservoir"),
    ("model.spectral_radius", positive, None, "The reservoir's spectral radius"),
    ("model.input_scale", positive, None, "The scale of its input weights"),
    ("model.leak", share, None, "Its leak rate"),
    ("model.ridge", positive, None, "The readout's penalty"),
    ("model.paths", whole(20, 20_000), None, "Sample paths of the state-space model"),
    ("model.candidates", whole(1, 4096), None, "Its parameter sets, weighed by likelihood"),
    ("model.trust", non_negative, None, "The power on that likelihood"),
    ("model.level_change", non_negative, None, "A factor on how far its level may wander"),
    ("model.slope_change", non_negative, None, "A factor on how far its slope may wander"),
    ("model.passing_time", positive, None, "A factor on how long its dips last"),
    ("model.rate_change", non_negative, None,
     "The spread of the log of its rate, once the stack is e times as old"),

    ("search.method", text, None,
     "ensaco, aco, pso, random or none. Unset: ensaco if a size is given, else none"),
    ("search.ants", whole(1, 20_000), None, "Candidates in each generation. Unset: 12"),
    ("search.generations", whole(0, 10_000), None, "Generations. Unset: 3"),
    ("search.space", _space, {},
     "More to search, as in 'hidden=8,16,32;window=12..48;learning_rate=1e-4..0.01 log'"),
    ("search.caution", non_negative, 60.0,
     "How many readings' worth of doubt that a candidate beats the last value. The paper: 0"),
    ("search.frugal", yes_or_no, True,
     "Stop hopeless candidates early and reuse repeated ones. False trains every one in full"),
    ("search.beta", non_negative, None, "ENSACO: β, how fast its factor δ falls"),
    ("search.phi", share, None, "ENSACO: φ, its evaporation at the start"),
    ("search.eta", non_negative, None, "ENSACO: η, the pull towards the best ant"),
    ("search.evaporation", share, None, "ACO: ρ, its evaporation"),
    ("search.reach", non_negative, None, "Both colonies: s, the first local step"),
    ("search.local_below", share, None, "Both colonies: P₀, under which an ant moves locally"),
    ("search.inertia", non_negative, None, "PSO: the share of its velocity that a particle keeps"),
    ("search.attraction", non_negative, None, "PSO: the pull towards the best positions"),
    ("search.top_speed", positive, None, "PSO: the longest step, as a share of a range"),

    ("life.loss_percent", several(percent), None,
     "End-of-life thresholds, as loss from the initial value. Unset: 10"),
    ("life.threshold", several(number()), (), "End-of-life thresholds, as absolute values"),
    ("life.cell_threshold", number(), None, "End of life when any one cell reaches this voltage"),
    ("life.target_h", positive, None, "A required life, in hours under load from its start"),
    ("life.initial", number(), None,
     "The initial value. Unset: the median of hours 1-5 under load, or the level after break-in"),
    ("life.prior", text, None,
     "How ageing may go on: fuel_cell, general or a file from fit_priors. Unset: by the column"),
    ("life.other_recoveries", _hours, None,
     "A second schedule to compare, in hours, or none. Unset: twice as often"),

    ("plan.precision_percent", percent, None, "Sizes a new test that knows a rate to this share"),
    ("plan.difference_percent", percent, None, "Sizes one that tells designs this far apart"),
    ("plan.scatter_percent", non_negative, 10.0, "How the rate scatters among a design's stacks"),

    ("polarisation.currents", several(positive), (),
     "The currents, in A, at which to give rates. Unset: a low, a middle and a high one"),
    ("polarisation.ages_h", several(non_negative), (),
     "The age of each curve file, in the files' natural order"),
    ("polarisation.rated_current", positive, None,
     "Where the loss is split and life is read, in A. Unset: the log's load, or the highest above"),
    ("polarisation.forecast_age_h", non_negative, None,
     "The age of the curve to come. Unset: half the curves' span ahead"),
    ("polarisation.impedance", text, None, "A file, folder or glob of impedance spectra"),
    ("polarisation.stack", text, None, "Which stack to take, where the files hold several"),
    ("fleet.stacks", text, None, "A table that gives each stack its group and own settings"),
    ("fleet.reports", several(text, r"\s*,\s*"), None,
     "The stacks that get a page of their own, all or none. Unset: the four most urgent"),
    ("duty.profiles", text, None, "A file, folder or glob of load profiles, each of which repeats"),
    ("duty.stresses", several(text, r"\s*,\s*"), (),
     "Columns of the logs or of fleet.stacks that are stresses. Unset: from load and temperature"),
    ("duty.table", text, None, "In place of profiles: a column duty, and one for each cause"),
    ("duty.hotter_k", number("from -100 to 100", lambda k: abs(k) <= 100), 0.0,
     "Also give the life if the duty were so many kelvin hotter"),
    ("duty.starts_times", non_negative, 1.0, "Likewise, with so many times its starts"),
    ("duty.rated_current", positive, None,
     "In A, against which a load is idle or high. Unset: the highest that a test regularly held"),

    ("sweep.models", several(_model), (), "Models to compare"),
    ("sweep.optimisers", several(text), (), "Values of search.method"),
    ("sweep.seeds", several(_seed), (), "Values of seed"),
    ("sweep.origins_h", _hours, (), "Values of forecast.origin_h"),
    ("sweep.records", paths, (), "Values of data.path"),
    ("sweep.recoveries", _plans, (), "data.recoveries for each record, with semicolons between"),
    ("sweep.vary", _axes, {}, "Any other settings, such as 'model.s=0,0.3,1;model.window=24,48'"),

    ("benchmark.models", several(text), ("hybrid", "pretrained", "state_space"),
     "Models and peers to rank, beside the last value and drift"),
    ("benchmark.records", paths, (), "Logs, or TOML lists of them; data.path is then their folder"),
    ("benchmark.origins_h", _hours, (), "Unset: five, from 40 % of each record on"),
    ("benchmark.reference", text, "last_value", "The model against which skill is measured"),
    ("benchmark.seeds", several(_seed), (), "A trained model's scores are the mean over these"),
    ("benchmark.recalibrate", yes_or_no, True,
     "Whether every entrant's intervals are resized on its hindcasts, or none's"),
    ("finetune.records", paths, (), "The records to tune on, in the form of benchmark.records"),

    ("runtime.devices", whole(1, 1024), None, "CPU devices in this process. Unset: one per core"),
    ("runtime.coordinator", text, None, "For a cluster: host:port of process 0, or auto"),
    ("runtime.processes", whole(1, 10_000), None, "Processes in the cluster"),
    ("runtime.process", whole(0, 10_000), None, "This process's number, from 0"),
]
# fmt: on

SETTINGS = {key: Setting(*rest) for key, *rest in _TABLE}  # type: ignore[arg-type]


def setting_named(key: str) -> Setting:
    """A model's setting with no line above, as a user's own model has, is checked by the model."""
    if key in SETTINGS:
        return SETTINGS[key]
    of_models = [f"model.{setting}" for name in MODELS for setting in settings_of(name)]
    if key not in of_models:
        hint = suggestion(key, [*SETTINGS, *of_models])
        raise UserError(f"There is no setting {key}.{hint} --help lists them.")
    return Setting(_number_or_word, None, "")
