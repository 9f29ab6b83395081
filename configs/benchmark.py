"""Ranks models on a list of records, beside the last value and drift.

    python -m fcjax.main --config=configs/benchmark.py --config.benchmark.records=LOG1,LOG2 \\
        --config.benchmark.models=pretrained,state_space

Expect benchmark.csv, benchmark.tex and report.html, with each model's skill and win rate.
"""

from ml_collections import ConfigDict

from fcjax import preset


def get_config() -> ConfigDict:
    return preset("benchmark")
