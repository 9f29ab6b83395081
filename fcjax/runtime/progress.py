"""How a long computation tells its caller how far it is."""

from collections.abc import Callable

# (what is being done, how much of it is done, out of how much)
Progress = Callable[[str, int, int], None]


def no_progress(stage: str, done: int, total: int) -> None:
    """Shows nothing."""
