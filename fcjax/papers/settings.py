"""The settings that both papers' studies share."""

from fcjax.config.sections import Section, setting
from fcjax.config.values import hours, whole

# A study takes its models, origins and horizons from its paper.
UNREAD = (
    *("forecast.", "features.", "model.", "search.", "life."),
    *("data.cell_groups", "data.changes"),
)


# fmt: off
class PaperSettings(Section, prefix="paper"):
    seeds = setting(whole(1, 1000), 5, "How many seeds a paper's study runs, from seed on")
    second_recoveries = setting(hours, None,
        "For transformer_paper: data.recoveries of the log in data.others. Unset: detected")

    @property
    def all_seeds(self) -> range:
        return range(self.values["seed"], self.values["seed"] + self.seeds)
# fmt: on
