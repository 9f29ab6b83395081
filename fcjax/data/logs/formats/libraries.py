"""Calls into other people's readers, so that a damaged file gives a message and nothing worse."""

import os
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from fcjax.errors import UserError

_LEAST_S, _S_PER_MB = 15.0, 2.0  # far longer than any sound file takes
_IDLE_S = 10

Result = TypeVar("Result")


def require(library: str, extra: str, label: str) -> None:
    if not find_spec(library):
        raise UserError(f"Reading {label} takes {library}: pip install 'fcjax[{extra}]'.")


@contextmanager
def damage_reported(label: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause = textwrap.shorten(str(error), 120)  # some quote the whole file
        raise UserError(f"{label} cannot be read: {cause}. Copy or export it again.") from error


def read_apart(library: str, read: Callable[[Path, str], Result], path: Path, label: str) -> Result:
    """Runs `read` in a second process, since `library` crashes or hangs on some damaged files."""
    from joblib.externals.loky import BrokenProcessPool

    worker = _worker(os.getpid())
    with damage_reported(label):
        try:
            worker.submit(_load, library).result()
            limit_s = _LEAST_S + _S_PER_MB * path.stat().st_size / 1e6
            return worker.submit(read, path.absolute(), label).result(limit_s)
        except (TimeoutError, BrokenProcessPool, KeyboardInterrupt) as error:
            worker.shutdown(kill_workers=True)
            _worker.cache_clear()
            if isinstance(error, KeyboardInterrupt):
                raise
            raise OSError(f"it is so damaged that {library} does not finish") from None


@cache
def _worker(parent_id: int) -> Any:
    """The second process, kept from file to file. `parent_id` gives a forked process its own."""
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(1, timeout=_IDLE_S, initializer=_discard_output)


def _discard_output() -> None:
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def _load(library: str) -> None:
    import_module(library)
