"""Which column holds the stack's high-frequency resistance, and in what unit."""

import re
import unicodedata
from collections.abc import Iterable

_NAME = re.compile(r"hfr|\basr\b|resistance|widerstand|ohmic|内阻|ohm|ω")
_OTHER = re.compile(r"insul|isol|cool|water|load|shunt|transfer|\bct\b|\brct|polari|lfr|\bim|imag")
_UNIT = re.compile(r"(m|milli|μ|u|micro)?[ _-]?(?:ohms?(?!ic)|ω)(.{0,3}cm)?")
_PREFIXES = {None: 1.0, "m": 1e-3, "milli": 1e-3}


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("_", " ")


def resistance_column(names: Iterable[str]) -> str | None:
    fits = [name for name in names if _NAME.search(_plain(name))]
    fits = [name for name in fits if not _OTHER.search(_plain(name))]
    return next((name for name in fits if "hfr" in _plain(name)), next(iter(fits), None))


def ohms_per(unit: str) -> tuple[float, bool] | None:
    """The unit's size in Ω or Ω cm², and whether it is the latter. None if it is neither."""
    found = re.search(rf"(?<![a-z]){_UNIT.pattern}", _plain(unit))
    return (_PREFIXES.get(found[1], 1e-6), bool(found[2])) if found else None
