"""How the readings follow the columns that are known ahead. A model forecasts what is left.

The response is linear in each column, in hinges at its quartiles, and in its running means and
their products with it. Those stand for what lags behind a load, such as the stack's heat.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fcjax.blocks.arrays import Floats
from fcjax.data.record import Record
from fcjax.errors import UserError

LAGS = (1, 4, 16)  # the running means' half-lives, in steps of the clock
MEMORIES = (0.0, 0.5, 0.8, 0.9, 0.97, 1.0)  # the residual's correlations from row to row, to try
PENALTY = 0.1  # on each weight, as the rows in which its term is 1 and the target 0


@dataclass(frozen=True)
class Response:
    """Plain numbers: `Response(**json.loads(json.dumps(asdict(r))))` is the same."""

    names: list[str]
    centres: list[float]
    spreads: list[float]
    knots: list[list[float]]  # [3, columns], standardised
    weights: list[float]

    def standardised(self, record: Record) -> Floats:
        """[planned rows, columns]"""
        if record.planned is None or not set(self.names) <= set(record.planned):
            raise UserError(f"The model needs {', '.join(self.names)} as features.planned.")
        return (record.planned[self.names].to_numpy(float) - self.centres) / self.spreads

    def terms(self, record: Record) -> Floats:
        """[planned rows, terms]. Each row depends on no later one."""
        now, at_rest = self.standardised(record), -np.divide(self.centres, self.spreads)
        assert record.planned is not None
        # A stop counts as no load, and after many half-lives its length makes no difference.
        gaps = np.diff(record.planned.index, prepend=-np.inf) / record.step_h
        steps = np.cumsum(np.minimum(gaps, 10 * max(LAGS)).round()).astype(int)
        clock = np.tile(at_rest, (steps[-1] + 1, 1))
        clock[steps] = now
        means = [pd.DataFrame(clock).ewm(halflife=lag, adjust=False).mean() for lag in LAGS]
        lagging = [mean.to_numpy()[steps] for mean in means]
        hinges = [np.maximum(now - knot, 0) for knot in self.knots]
        return np.hstack([now, *hinges, *lagging, *(now * mean for mean in lagging)])

    def effect(self, record: Record) -> Floats:
        """What the planned columns add to the reading, in each of their rows."""
        return self.terms(record) @ self.weights


def planned_rows(record: Record, time_h: Floats) -> np.ndarray:
    """The planned row that holds each time; in a stop the next one, and past the plan the last."""
    assert record.planned is not None
    rows = np.searchsorted(record.planned.index, time_h - record.step_h / 2)
    return np.minimum(rows, len(record.planned) - 1)


def fit_response(past: Record) -> Response | None:
    """By ridge regression with a residual that is AR(1), so that ageing is taken for no effect."""
    if past.planned is None:
        return None
    read = np.isfinite(past.values)
    rows, values = planned_rows(past, past.time_h[read]), past.values[read]
    known = past.planned.to_numpy(float)[rows]
    centres, spreads = known.mean(axis=0), known.std(axis=0)
    spreads = np.where(spreads > 1e-9 * np.abs(centres), spreads, np.abs(centres) + 1)
    knots = np.quantile((known - centres) / spreads, [0.25, 0.5, 0.75], axis=0)
    form = list(past.planned), centres.tolist(), spreads.tolist(), knots.tolist()
    terms = Response(*form, []).terms(past)[rows]
    table = np.column_stack([terms, np.linspace(-1, 1, len(rows)), values])

    def solved(memory: float) -> tuple[float, Floats]:
        whitened = table[1:] - memory * table[:-1]
        x, y = np.hsplit(whitened - whitened.mean(axis=0), [-1])
        weights = np.linalg.solve(x.T @ x + PENALTY * np.eye(x.shape[1]), x.T @ y)
        return float(np.mean((y - x @ weights) ** 2)), weights[:-1, 0]

    return Response(*form, min(map(solved, MEMORIES), key=lambda fit: fit[0])[1].tolist())
