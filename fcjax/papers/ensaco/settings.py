"""The preset `ensaco_paper`."""

from fcjax.config.sections import Preset
from fcjax.papers.settings import UNREAD, PaperSettings

PRESETS = {
    "ensaco_paper": Preset(
        "fcjax.papers.ensaco.page:ENSACO_PAPER",
        {
            "data.target": "power",
            "model.name": "paper_lstm",
            # The paper gives no number of ants. The run's time grows in proportion to it.
            "search.ants": 5,
            "search.generations": 50,
        },
        (PaperSettings,),
        unread=(*UNREAD, "data.recoveries", "paper.second_recoveries"),
        read=(
            *("search.ants", "search.generations", "features.share", "features.most"),
            *("model.hidden", "model.dense", "model.steps"),
        ),
    )
}
