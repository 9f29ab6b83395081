"""Compares several stacks, and gives each a life that draws on the others.

    python -m fcjax.main --config=configs/fleet.py --config.data.path=FOLDER

Expect fleet.csv and report.html. With no path, six simulated stacks of two designs.
"""

from ml_collections import ConfigDict

from fcjax import preset


def get_config() -> ConfigDict:
    return preset("fleet")
