"""Rates at each current, the split of the loss and the curve to come, from polarisation curves.

    python -m fcjax.main --config=configs/polarisation.py --config.data.path=CURVES

CURVES is a log that holds curves, a table of many, or a folder with a file for each. Files with no
clock also take --config.polarisation.ages_h=0,250,500.
"""

from ml_collections import ConfigDict

from fcjax import preset


def get_config() -> ConfigDict:
    return preset("polarisation")
