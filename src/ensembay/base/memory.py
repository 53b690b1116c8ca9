"""Give freed memory back to the system. Only glibc needs these calls, and only it has them."""

import ctypes
import sys

_M_ARENA_MAX = -8  # from malloc.h


def trim_heap() -> None:
    """Make glibc release the freed memory that it keeps."""
    _call_glibc("malloc_trim", 0)


def limit_heaps(count: int) -> None:
    """Make the threads that start from now on share this many heaps.

    By default glibc makes up to eight for each core. Each keeps the memory that was freed in it,
    and `trim_heap` leaves up to 64 MB at the end of all but the first.
    """
    _call_glibc("mallopt", _M_ARENA_MAX, count)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
