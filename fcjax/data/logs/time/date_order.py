"""Whether 03/05/2024 is in March or in May. Parts may differ in that."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fcjax.data.logs.formats.table import ArrowColumn, whole
from fcjax.data.logs.grammar.stamps import DATE, DATE_ORDERS, day_number, stamp_fields
from fcjax.errors import UserError

# This many dates settle their order for good, if they settle it at all.
_ENOUGH_DAYS = 4

Days = set[str]


def days_in(stamps: ArrowColumn) -> Days:
    """The distinct dates whose text does not show the order of day, month and year."""
    if not pa.types.is_string(stamps.type):
        return set()
    days = pc.struct_field(stamp_fields(whole(stamps)), "day").unique().drop_null()
    return {
        day
        for day in days.to_pylist()
        if (found := DATE.fullmatch(day)) and len(found[1]) <= 2 and found[2].isdigit()
    }


def best_orders(days: Collection[str]) -> list[str]:
    """The orders under which most dates exist and, of those, most follow one another."""

    def fit(order: str) -> tuple[int, int]:
        numbers = sorted(n for day in days if np.isfinite(n := day_number(day, order)))
        return len(numbers), sum(later - earlier == 1 for earlier, later in pairwise(numbers))

    fits = {order: fit(order) for order in DATE_ORDERS}
    return [order for order in DATE_ORDERS if fits[order] == max(fits.values())]


def one_order(days: Collection[str]) -> str:
    """The order of day, month and year that these dates show. Raises if they fit several."""
    orders = best_orders(days)
    # Within one day the order makes no difference, and 01.02.2024 is day-first everywhere.
    if len(orders) == 1 or len(days) <= 1 or (orders[0] == "dmy" and "." in min(days)):
        return orders[0]
    raise UserError(
        f"The dates {min(days)!r} and {max(days)!r} can be read with the day or the month first. "
        f"Set data.date_order to {' or '.join(orders)}."
    )


def order_of_each(
    first_days: Sequence[Days], more_days: Callable[[int], Iterator[Days]]
) -> list[str]:
    """Each part's date order: from its own dates, or else from those of parts written alike.

    `more_days(n)` reads further dates of part n, where its first ones leave the order open.
    """
    days = [set(found) for found in first_days]
    shapes = [re.sub(r"\d{1,2}", "0", min(found, default="")) for found in days]
    orders = [DATE_ORDERS[0]] * len(days)
    for shape in set(filter(None, shapes)):
        alike = [n for n, own in enumerate(shapes) if own == shape]
        if not _is_settled([days[n] for n in alike]):
            for n in alike:
                for batch in more_days(n):
                    if _is_settled([days[n]]):
                        break
                    days[n] |= batch
        own = {n: best_orders(days[n]) for n in alike}
        proven = {n: found[0] for n, found in own.items() if len(found) == 1}
        if len({*proven.values()}) > 1:
            for n in alike:
                orders[n] = proven.get(n) or _nearest(days[n], own[n], days, proven)
        else:
            shared = one_order(set().union(*(days[n] for n in alike)))
            for n in alike:
                orders[n] = shared
    # A part with one date, written unlike the others, has only their dates to go by.
    for n, found in enumerate(days):
        others = {m: orders[m] for m, shape in enumerate(shapes) if shape and shape != shapes[n]}
        if len(found) == 1 and shapes.count(shapes[n]) == 1 and others and "." not in shapes[n]:
            orders[n] = _nearest(found, best_orders(found), days, others)
    return orders


def _is_settled(days: Sequence[Days]) -> bool:
    """Whether there are enough dates, and one order fits best both in all and in each part."""
    pooled = set().union(*days)
    best = best_orders(pooled)
    agreed = len(best) == 1 and all(best[0] in best_orders(own) for own in days)
    return len(pooled) >= _ENOUGH_DAYS and agreed


def _nearest(own: Days, options: Sequence[str], days: Sequence[Days], known: dict[int, str]) -> str:
    """The order in `options` that puts the dates `own` nearest to those of the `known` parts."""
    others = np.array([day_number(day, order) for n, order in known.items() for day in days[n]])

    def distance(order: str) -> float:
        return float(
            np.nan_to_num(np.fmin.reduce(abs(others - day_number(min(own), order))), nan=1e9)
        )

    return min(options, key=distance)
