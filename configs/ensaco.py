"""The main job: an LSTM, tuned by an ant colony (ENSACO), forecasts power one step ahead.

    python -m fcjax.main --config=configs/ensaco.py --config.data.path=LOG

Expect search.csv, forecast.csv, model/ and report.html, within a minute or two on two cores.
To run an experiment of your own, copy this file and change it.
"""

from ml_collections import ConfigDict

import fcjax

SETTINGS = {
    "data.target": "power",
    # The model: LSTM, dense, dropout and regression layers.
    "model.name": "lstm",
    "model.hidden": 32,
    "model.dense": 16,
    "model.window": 24,  # the steps that a forecast reads
    "model.stretch": 400,  # those that each Adam step reads
    "model.steps": 150,
    # The space. An ant is one point of it.
    "search.space": {"learning_rate": "0.0001..0.1 log", "dropout": "0.0..0.8"},
    # The swarm. fcjax/swarms/ants.py has its equations.
    "search.method": "ensaco",
    "search.ants": 20,
    "search.generations": 50,
    "search.beta": 1.0,  # how fast the factor δ falls
    "search.phi": 0.8,  # the evaporation at the start
    "search.eta": 2.04,  # the pull towards the best ant
    "search.reach": 0.74,  # the first local step
    "search.local_below": 0.2,  # the transition probability under which an ant moves locally
}


def get_config() -> ConfigDict:
    config = fcjax.preset("ensaco")
    for key, value in SETTINGS.items():
        config[key] = value
    return config
