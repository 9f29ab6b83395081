import platform
from pathlib import Path

import pytest

from fcjax.heap import trim_heap


def resident_mb():
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1e3


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's heap is trimmed")
def test_memory_that_was_freed_between_live_pieces_is_given_back():
    pieces = [b"x" * (40_000 + number) for number in range(2000)]
    pieces = pieces[::50]
    before = resident_mb()
    trim_heap()
    assert before - resident_mb() > 40
