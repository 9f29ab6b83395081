"""The preset `transformer_paper`."""

from fcjax.config.sections import Preset
from fcjax.papers.settings import UNREAD, PaperSettings

PRESETS = {
    "transformer_paper": Preset(
        "fcjax.papers.transformer.page:TRANSFORMER_PAPER",
        {"model.name": "paper_transformer"},
        (PaperSettings,),
        unread=UNREAD,
        read=(
            *("model.window", "model.width", "model.heads", "model.layers"),
            *("model.batch", "model.steps"),
        ),
    )
}
