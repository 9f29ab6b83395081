"""The Transformer paper's study: four degrees of masking and two baselines, from three origins.

    python -m fcjax.main --config=configs/transformer_paper.py --config.data.path=LOG \\
        --config.data.recoveries=HOURS

Expect the paper's tables and figures in report.html and paper.tex, with a verdict on each claim.
"""

from ml_collections import ConfigDict

from fcjax import preset


def get_config() -> ConfigDict:
    return preset("transformer_paper")
