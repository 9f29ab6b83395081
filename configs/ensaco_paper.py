"""The ENSACO paper's study: the untuned LSTM, PSO, ACO and ENSACO at four shares of training data.

    python -m fcjax.main --config=configs/ensaco_paper.py --config.data.path=LOG \\
        --config.data.others=SECOND_LOG

Expect the paper's tables and figures in report.html and paper.tex, with a verdict on each claim.
"""

from ml_collections import ConfigDict

from fcjax import preset


def get_config() -> ConfigDict:
    return preset("ensaco_paper")
