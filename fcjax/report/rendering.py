"""Figures as SVG. That is all Python, so only a second process can do it beside a run."""

import contextlib
import functools
import io
import os
import pickle
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Figures are drawn twice, since a wide one shrunk to fit a phone cannot be read.
WIDE_INCHES, PHONE_INCHES = 8.0, 4.0

Rendering = Callable[[], list[str]]  # gives the wide SVG and the narrow one

_helpers: list[Callable[["Figure"], Future]] = []


def _svgs(figure: "Figure") -> list[str]:
    # Imported here, since the command starts its helper before it imports anything slow.
    import matplotlib

    from fcjax.report.style import STYLE, narrow

    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser supplies the fonts
        # Laid out here, since savefig would first draw it all once more for that.
        layout: Any = figure.get_layout_engine()
        figure.set_layout_engine(None)
        found = []
        for width in (WIDE_INCHES, PHONE_INCHES):
            if width == PHONE_INCHES:
                narrow(figure, width)
            layout.execute(figure)
            figure.savefig(svg := io.BytesIO(), format="svg", dpi=150, metadata={"Date": None})
            found.append(svg.getvalue().decode())
    return found


def render(figure: "Figure") -> Rendering:
    """Hands the figure to the helper, or with no helper renders it at once."""
    if not _helpers:
        return functools.partial(list, _svgs(figure))
    handed = _helpers[-1](figure)

    def finish() -> list[str]:
        """It never waits, since on a busy machine the helper gets hardly any time."""
        done = not handed.cancel() and handed.done() and not handed.exception()
        return handed.result() if done else _svgs(figure)

    return finish


@contextlib.contextmanager
def helper_process() -> Iterator[None]:
    """It reads figures from a pipe, so it ends with this process, even if that is killed."""
    process: Any = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )

    def ask(figure: "Figure") -> list[str]:
        process.stdin.write(pickle.dumps(figure))
        process.stdin.flush()
        return pickle.load(process.stdout)

    queue = ThreadPoolExecutor(1)
    _helpers.append(lambda figure: queue.submit(ask, figure))
    try:
        yield
    finally:
        _helpers.pop()
        process.kill()
        queue.shutdown()
        process.communicate()


if __name__ == "__main__":
    import gc

    from matplotlib import figure

    gc.set_threshold(300_000)
    if hasattr(os, "nice"):  # the run waits for its compiling, and not for this
        os.nice(19)
    # While the run imports JAX, an empty figure loads the fonts and the back end.
    (first := figure.Figure(layout="constrained")).subplots()
    _svgs(first)
    while True:
        pickle.dump(_svgs(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.buffer.flush()
