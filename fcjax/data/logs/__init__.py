"""Reads test bench logs into ageing records."""

from fcjax.data.logs.health.derive import to_record
from fcjax.data.logs.health.description import describe
from fcjax.data.logs.log import Column, Gap, LoadLevel, Log, Overview
from fcjax.data.logs.reading import read_log, read_record
from fcjax.data.logs.settings import LogSettings

__all__ = [
    "Column",
    "Gap",
    "LoadLevel",
    "Log",
    "LogSettings",
    "Overview",
    "describe",
    "read_log",
    "read_record",
    "to_record",
]
