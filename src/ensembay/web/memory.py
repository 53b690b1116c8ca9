"""Give the memory of finished work back to the system."""

import gc
import os

from ensembay.base.memory import limit_heaps, trim_heap


def make_memory_releasable() -> None:
    """Put all work on the one heap that `release_memory` trims. Call it before Arrow is imported.

    Arrow's own allocator keeps what a thread has freed once that thread has ended, which is about
    300 MB after a few libraries. Its `release_unused` does not reach that memory.
    """
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    limit_heaps(1)


def release_memory() -> None:
    gc.collect()
    trim_heap()
