"""Numbers that every device should agree on, from simulated stacks."""

import numpy as np

import fcjax

MODELS = ("esn", "lstm", "transformer", "state_space", "pretrained")


def answers(quick: bool) -> dict[str, np.ndarray]:
    record, truth = fcjax.simulate_stack(500)
    found, plan = {}, truth.recoveries_h
    for name in MODELS[: 1 if quick else None]:
        model = fcjax.build(name)
        # A low learning rate: at a high one, rounding grows until no two devices agree.
        chosen = {name: {"learning_rate": 3e-4}} if "learning_rate" in model.defaults else {}
        tested = fcjax.backtest(
            record, {name: model}, [300, 400], 48, recoveries=plan, hyperparameters=chosen
        ).forecasts
        found[f"{name} forecasts"] = tested.loc[tested["model"] == name, "forecast"].to_numpy()
    if not quick:
        rates = (150, 200, 250, 300, 30, 60)
        fleet = {r: fcjax.simulate_stack(500, r, rate_uv_per_h=r)[0] for r in rates}
        table = fcjax.run(fleet, "fleet").tables["fleet"].sort_values("stack")
        found["a fleet's lives"] = table["q50_h"].to_numpy()
    return found
