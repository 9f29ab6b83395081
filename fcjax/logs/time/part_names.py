"""What the names of two parts say: that one follows the other, or that they are two stacks."""

import re
from collections.abc import Sequence

import numpy as np

from fcjax.logs.columns.lookup import listing
from fcjax.logs.columns.stacks import ONE_STACK, SeveralStacksError
from fcjax.logs.grammar.stamps import day_number
from fcjax.logs.time.date_order import best_orders, one_order

_SERIAL = r"(?:sn|serial)[ _-]?([a-z]{0,3}\d+)"
_DEVICE = r"(?:fc|stack|cell|mea|unit|dut|sample|specimen)[ _-]?(\d{1,3}|[a-d])"
_PART = r"(?:part|teil|day|week|segment|seg|chunk|file|block)[ _-]?\d+"
_DATE = re.compile(
    r"(?<!\d)(\d{1,4}[-._](?:\d{1,2}|[a-z]{3})[-._]\d{2,4}|\d{8})"
    r"(?:[t_ -]+(\d\d[-._h]?\d\d(?:[-._]?\d\d)?))?(?!\d)"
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


def order_by_dates(labels: Sequence[str], order: str | None) -> list[int] | None:
    """The places of the labels by the dates in them. None unless each has one."""
    found = [match for label in labels if (match := _DATE.search(_stem(label)))]
    if len(found) < len(labels):
        return None
    days = [match[1].replace("_", "-") for match in found]
    year_first = all(re.match(r"20\d\d(0\d|1[012])", day) for day in days)
    split = r"(\d{4})(\d\d)(\d\d)" if year_first else r"(\d\d)(\d\d)(\d{4})"
    days = [re.sub(split, r"\1-\2-\3", day) for day in days]

    def places(order: str) -> list[int] | None:
        numbers = [day_number(day, order) for day in days]
        keys = [(number, match[2] or "") for number, match in zip(numbers, found, strict=True)]
        return (
            sorted(range(len(keys)), key=keys.__getitem__) if np.isfinite(numbers).all() else None
        )

    options = [places(option) for option in ([order] if order else best_orders(set(days)))]
    return options[0] if options.count(options[0]) == len(options) else places(one_order(set(days)))
