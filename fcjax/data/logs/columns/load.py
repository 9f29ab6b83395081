"""Chooses the stack's current, current density and power."""

import numpy as np

from fcjax.blocks.arrays import Floats
from fcjax.data.logs.columns import physics
from fcjax.data.logs.columns.candidates import Candidates, Check
from fcjax.data.logs.grammar.names import Rank
from fcjax.errors import UserError, listing

_LOOP_AMPERES = (0.0039, 0.0201)  # the range in which a transmitter sends any quantity


def choose_density(found: Candidates) -> str | None:
    """The column of current density. With no unit, one too high for A/cm² is taken for mA/cm²."""
    name = next(iter(found.best(found.of("density"))), None)
    if name and not found.stated_size(name) and physics.level(found[name]):
        highest = np.nanquantile(np.abs(found[name]), 0.98)
        if highest > 1e3 * physics.MAX_DENSITY:
            raise UserError(
                f"Column {name!r} of {found.table.label} reaches {highest:.4g}, which no cell "
                "gives in A/cm² or mA/cm². Add its unit to the header, such as (A/m2)."
            )
        found.scales[name] = 1e-3 if highest > physics.MAX_DENSITY else 1.0
    return name


def choose_current(found: Candidates, volts: Floats, density: str | None) -> str | None:
    """The column of the stack's current. One with a vague name must also behave like it."""
    powers = [found[name] for name in found.of("power") if found.rank(name) <= Rank.OF_STACK]

    def gives_the_power(name: str) -> bool | None:
        watts = physics.product(volts, found[name])
        return physics.best_verdict([physics.equal(watts, power) for power in powers])

    def follows_the_density(name: str) -> bool | None:
        return physics.proportional(found[name], found[density]) if density else None

    checks: list[Check] = [
        gives_the_power,
        follows_the_density,
        lambda name: physics.responds(volts, found[name]),
    ]
    names, doubtful = list[str](), list[str]()
    for name in found.of("current"):
        if found.rank(name) not in (Rank.QUALIFIED, Rank.UNIT):
            names.append(name)
        elif found.stated_size(name) or not physics.is_counter(found[name]):
            verdict = next((v for check in checks if (v := check(name)) is not None), None)
            is_signal = verdict is None and _is_loop_signal(found, name)
            (doubtful if verdict is False or is_signal else names).append(name)
    if doubtful and not (names or density or powers):
        raise UserError(
            f"{listing(doubtful)} in {found.table.label} may be the stack's current, but the "
            "voltage does not show it. Name the current in data.current, or set data.current=none."
        )
    return found.settle("current", names, checks)


def choose_power(
    found: Candidates, volts: Floats, amperes: Floats | None, is_target: bool
) -> str | None:
    """The column of the stack's power. One with a vague name must equal voltage times current."""

    def is_the_stacks(name: str) -> bool | None:
        if amperes is None:
            return physics.responds(volts, found[name])
        return physics.equal(found[name], physics.product(volts, amperes))

    names = [
        name
        for name in found.of("power")
        if found.rank(name) < Rank.QUALIFIED or is_the_stacks(name) or not len(volts)
    ]
    if is_target:
        return found.settle("power", names, [is_the_stacks])
    best = found.best(names)
    return best[0] if len(best) == 1 else None


def find_missing_unit(
    found: Candidates, voltage: str, current: str, power: str, power_is_target: bool
) -> None:
    """Rescales the one column with no unit, if voltage times current is 1000 times the power."""
    unstated = [name for name in (voltage, current, power) if not found.stated_size(name)]
    watts = physics.product(found[voltage], found[current])
    if len(unstated) == 1 and physics.equal(watts / 1e3, found[power]):
        if unstated != [power]:
            found.scales[unstated[0]] *= 1e-3
        elif power_is_target:
            found.scales[power] *= 1e3


def _is_loop_signal(found: Candidates, name: str) -> bool:
    """Whether a column that is a current only by its unit stays within 4 to 20 mA."""
    amperes = found[name][np.isfinite(found[name])]
    within = (_LOOP_AMPERES[0] < amperes) & (amperes < _LOOP_AMPERES[1])
    return found.rank(name) == Rank.UNIT and bool(within.all())
