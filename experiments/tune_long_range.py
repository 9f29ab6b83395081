"""Finds the hyperparameters that the Transformers, the ESN and the seq2seq LSTM ship with.

    python experiments/tune_long_range.py --data DIR

Each model gets the same ENSACO search: 36 candidates, scored on 168 h forecasts within the
first 520 h of both stacks. A candidate's loss is the geometric mean of its two RMSEs.
"""

import json

import numpy as np
from common import output_folder, parser_for, stacks

import fcjax

BEFORE_H, HORIZON = 520.0, 168
MODELS = ("esn", "seq2seq", "transformer", "paper_transformer")
# The paper gives no sizes, and its own model should not lose for want of the right ones.
SIZES = {
    "paper_transformer": {
        "window": fcjax.Dimension.among(12, 24, 48),
        "steps": fcjax.Dimension.among(300, 1500),
    }
}


def tune(name: str, records: dict, ants: int, generations: int, **shape: int) -> dict:
    forecaster = fcjax.build(name, **shape)
    search = fcjax.Search(forecaster.space | SIZES.get(name, {}), "ensaco", ants, generations)
    tunings = [
        fcjax.Tuning(search, fcjax.make_validation(forecaster, record, BEFORE_H, HORIZON, plan))
        for record, plan in records.values()
    ]
    population = fcjax.Population(forecaster, tunings)

    def losses(request: object) -> np.ndarray:
        each = population.losses(dict.fromkeys(range(len(tunings)), request))
        return np.exp(np.log(list(each.values())).mean(axis=0))

    search.run(losses)
    return {"best": search.best, "loss": search.best_loss}


def main() -> None:
    parser = parser_for("tune_long_range", __doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    arguments = parser.parse_args()
    fcjax.use_all_cores()
    records, folder = stacks(arguments), output_folder(arguments)
    size = (2, 1) if arguments.quick else (20, 10) if arguments.full else (12, 3)
    for name in ["esn"] if arguments.quick else arguments.models:
        path = folder / f"{name}.json"
        if not path.exists():
            path.write_text(json.dumps(tune(name, records, *size)))
        print(name, f"on {' and '.join(records)}:", path.read_text())


if __name__ == "__main__":
    main()
