"""How many cores this process may really use.

Neither `os` nor psutil reads a container's CPU quota.
"""

import math
import os
from pathlib import Path


def available_cores(root: Path = Path("/")) -> int:
    """The smaller of the CPU affinity and every cgroup quota above this process."""
    return max(1, math.floor(min([len(os.sched_getaffinity(0)), *_quotas(root)])))


def _quotas(root: Path) -> list[float]:
    quotas = []
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        # cgroup v2 has no controller name here and one file. v1 has two files.
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        for folder in (Path(group), *Path(group).parents):
            files = [root / "sys/fs/cgroup" / controllers / str(folder)[1:] / n for n in names]
            if files[0].exists():
                quota, period = " ".join(file.read_text() for file in files).split()
                if quota not in ("max", "-1"):
                    quotas.append(int(quota) / int(period))
    return quotas
