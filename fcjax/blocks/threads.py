"""One BLAS thread for small matrices, on which more threads only spin."""

import contextlib
import functools
from collections.abc import Iterator

import scipy.linalg  # noqa: F401 (it loads a BLAS of its own, which the controller must find)
import threadpoolctl

_controller = functools.cache(threadpoolctl.ThreadpoolController)


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Also a decorator. It restores the caller's own limit afterwards."""
    with _controller().limit(limits=1, user_api="blas"):
        yield
