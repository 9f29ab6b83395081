"""Reading a log in two steps, to see the reasons for each choice."""

from fcjax.health.derive import to_record
from fcjax.health.description import describe
from fcjax.logs.reading import read_log
from fcjax.logs.settings import LogSettings

__all__ = ["LogSettings", "describe", "read_log", "to_record"]
