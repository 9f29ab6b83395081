"""Tunes the pretrained network on your own records, and keeps it only if it gains.

    python -m fcjax.main --config=configs/finetune.py --config.finetune.records=A.csv,B.csv

Expect model/, finetune.csv and report.html, in about two minutes.
"""

from ml_collections import ConfigDict

from fcjax import preset


def get_config() -> ConfigDict:
    return preset("finetune")
