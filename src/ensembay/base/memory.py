"""Give freed memory back to the system. Only glibc needs these calls, and only it has them."""

import ctypes
import sys

_M_ARENA_MAX = -8  # from malloc.h


def trim_heap() -> None:
    """Make glibc release the freed memory that it keeps."""
    _call_glibc("malloc_trim", 0)


def share_heap_between_threads() -> None:
    """Make threads that start from now on allocate from the main heap.

    Otherwise each gets a heap of its own, with up to 64 MB at its end that `trim_heap` leaves.
    """
    _call_glibc("mallopt", _M_ARENA_MAX, 1)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
