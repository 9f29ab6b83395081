"""The reader: from a bench's files to steps, in two calls that show the reason for each choice."""

import pkgutil
from typing import Any

# On first use, since the second step lies in `health`, which itself builds on the reader.
_PUBLIC = {
    "LogSettings": "logs.settings",
    "read_log": "logs.reading",
    "to_record": "health.derive",
    "describe": "health.description",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"fcjax.data.{_PUBLIC[name]}:{name}")
