"""The one exception that stands for a mistake the user can put right."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """Names the cause and the remedy. The command prints it with no traceback."""


def listing(names: Iterable[str], limit: int = 12) -> str:
    quoted = [repr(name[:60]) for name in names]
    more = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + more


def suggestion(word: str, known: Iterable[str]) -> str:
    known = list(known)
    close = [key for key in known if key.endswith(f".{word}")]
    close = close or difflib.get_close_matches(word, known, 1)
    return f" Did you mean {close[0]}?" if close else ""
