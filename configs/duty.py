r"""Learns from tests under several stresses how long a new stack would last under another duty.

    python -m fcjax.main --config=configs/duty.py --config.data.path=TESTS \
        --config.duty.profiles=PROFILES

Expect duty.csv and report.html. With no path, six simulated tests.
"""

from ml_collections import ConfigDict

from fcjax import preset


def get_config() -> ConfigDict:
    return preset("duty")
