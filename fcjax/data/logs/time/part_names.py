"""What the names of two parts say: that one follows the other, or that they are two stacks."""

import re
from collections.abc import Sequence

import numpy as np

from fcjax.data.logs.columns.stacks import ONE_STACK, SeveralStacksError
from fcjax.data.logs.grammar.stamps import day_number
from fcjax.data.logs.settings import DATE_ORDERS
from fcjax.data.logs.time.date_order import best_orders, one_order
from fcjax.errors import UserError, listing

_SERIAL = r"(?:sn|serial)[ _-]?([a-z]{0,3}\d+)"
_DEVICE = r"(?:fc|stack|cell|mea|unit|dut|sample|specimen)[ _-]?(\d{1,3}|[a-d])"
_PART = r"(?:part|teil|day|week|segment|seg|chunk|file|block)[ _-]?\d+"
_YEARS_H = (20 * 8766, 130 * 8766)  # from 1990 to 2100, in hours since 1970
_DATE = re.compile(
    r"(?<!\d)(\d{4}[-._]\d\d?[-._]\d\d?|\d{1,4}[-._](?:\d\d?|[a-z]{3})[-._]\d{2,4}|\d{8})"
    r"(?:[t_ -]+(\d\d?[-._]\d\d?[-._]\d\d?|\d\d[-._h]?\d\d(?:[-._]?\d\d)?))?(?!\d)"
)


def _stem(label: str) -> str:
    return re.sub(r"\.[a-z]\w{1,6}(\.gz)?(?=, sheet |$)", "", label.lower())


def _tags(label: str, pattern: str) -> tuple[str, ...]:
    return tuple(re.findall(rf"(?<![a-z]){pattern}(?![a-z\d])", _stem(label)))


def without_numbers(label: str) -> str:
    return re.sub(r"[\d\W_]", "", _stem(label))


def name_other_stacks(first: str, second: str) -> bool:
    tags = _tags(first, _DEVICE), _tags(second, _DEVICE)
    return all(tags) and tags[0] != tags[1]


def are_sequels(first: str, second: str) -> bool:
    """Whether the names differ only in a part's number or in a date."""
    stems = {re.sub(rf"{_PART}|[\W_]", "", _DATE.sub("", _stem(name))) for name in (first, second)}
    return _stem(first) != _stem(second) and len(stems) == 1


def are_counted(first: str, second: str) -> bool:
    """Whether the names differ only in numbers that could count parts, unlike 4711 and 4712."""
    numbers = [set(map(int, re.findall(r"\d+", _stem(name)))) for name in (first, second)]
    counts = all(number < 200 for number in numbers[0] ^ numbers[1])
    return counts and without_numbers(first) == without_numbers(second)


def remedy_for(first: str, second: str) -> str:
    """How to read one of two parts alone."""
    in_one_file = first.split(", sheet ")[0] == second.split(", sheet ")[0]
    if first == second:
        return "Keep the rows of one."
    return "Name one in data.sheet." if in_one_file else "Narrow data.path to one test's files."


def check_one_stack(labels: Sequence[str], run_on: bool) -> None:
    """stack_1.csv and stack_2.csv may be one test, if the second's time runs on from the first."""
    numbered = len({re.sub(r"\d+", "", label, count=1) for label in labels}) == 1
    for pattern in [_SERIAL] if run_on and numbered else [_SERIAL, _DEVICE]:
        stacks = [*{tags: label for label in labels if (tags := _tags(label, pattern))}.values()]
        if len(stacks) > 1:
            raise SeveralStacksError(
                f"By their names, {listing(stacks, 3)} come from different stacks. "
                f"{remedy_for(*stacks[:2])} {ONE_STACK}"
            )


def without_dates(label: str) -> str:
    """`FC1_10_500` has the form of a date, but is none."""

    def is_date(text: str) -> bool:
        return any(_YEARS_H[0] < h < _YEARS_H[1] for o in DATE_ORDERS for h in _hours([text], o))

    return _DATE.sub(lambda found: "" if is_date(found[0]) else found[0], _stem(label))


def order_by_dates(labels: Sequence[str], order: str | None) -> list[int] | None:
    """The places of the labels by the dates in them. None unless each has one."""
    days = set(_days(labels))

    def places(order: str) -> list[int] | None:
        return np.argsort(_hours(labels, order), kind="stable").tolist() or None

    options = [places(option) for option in ([order] if order else best_orders(days))]
    return options[0] if options.count(options[0]) == len(options) else places(one_order(days))


def hours_by_dates(labels: Sequence[str], order: str | None) -> list[float]:
    """Hours since 1970, where each label has a date with its whole year."""
    days = _days(labels)
    if not days or not all(re.search(r"(19|20)\d\d", day) for day in days):
        return []
    # 01.02.2024 is day-first everywhere.
    orders = [order] if order else ["dmy"] if "." in days[0] else ["dmy", "mdy"]
    options = {tuple(hours) for option in orders if (hours := _hours(labels, option))}
    if len(options) > 1:
        raise UserError(
            f"The dates in the names {listing(labels, 3)} can be read with the day or the month "
            "first. Set data.date_order to dmy or mdy."
        )
    return list(options.pop()) if options else []


def _days(labels: Sequence[str]) -> list[str]:
    """The date in each label, or none unless each has one."""
    days = [found[1].replace("_", "-") for label in labels if (found := _DATE.search(_stem(label)))]
    year_first = all(re.match(r"20\d\d(0\d|1[012])", day) for day in days)
    split = r"(\d{4})(\d\d)(\d\d)" if year_first else r"(\d\d)(\d\d)(\d{4})"
    return [re.sub(split, r"\1-\2-\3", day) for day in days] if len(days) == len(labels) else []


def _hours(labels: Sequence[str], order: str) -> list[float]:
    """Empty unless each label has a date that exists in this order."""
    hours = []
    for label, day in zip(labels, _days(labels), strict=False):
        clock = enumerate(re.findall(r"\d\d?", _DATE.findall(_stem(label))[0][1]))
        hours.append(24 * day_number(day, order) + sum(int(n) / 60**place for place, n in clock))
    return hours if np.isfinite(hours).all() else []
