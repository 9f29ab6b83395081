"""The preset `benchmark`, and its settings."""

from fcjax.config.sections import Preset, Section, setting
from fcjax.config.values import axes, hours, paths, seed, several, text, yes_or_no


# fmt: off
class BenchmarkSettings(Section, prefix="benchmark"):
    models = setting(several(text), ("hybrid", "pretrained", "state_space"),
        "Models and peers to rank, beside the last value and drift")
    records = setting(paths, (), "Logs, or TOML lists of them; data.path is then their folder")
    origins_h = setting(hours, (), "Unset: five, from 40 % of each record on")
    reference = setting(text, "last_value", "The model against which skill is measured")
    seeds = setting(several(seed), (), "A trained model's scores are the mean over these")
    vary: dict = setting(axes, {},
        "Settings of models, searches or sensors. Each value makes an entrant, as in 'model.s=0,1'")
    recalibrate = setting(yes_or_no, True,
        "Whether every entrant's intervals are resized on its hindcasts, or none's")
# fmt: on


PRESETS = {
    "benchmark": Preset(
        "fcjax.studies.benchmark.page:BENCHMARK",
        sections=(BenchmarkSettings,),
        unread=(
            *("forecast.origin_h", "forecast.train", "model.", "life."),
            *("data.cell_groups", "data.changes", "features.planned", "forecast.plan"),
        ),
        read=("model.weights", "life.loss_percent", "life.initial"),
    )
}
