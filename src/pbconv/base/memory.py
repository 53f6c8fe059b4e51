"""The default for `live_bytes`: a run may use the memory that the machine has free.

Linux grants any allocation, and kills the process when the pages run out. So does macOS, after
swapping. Windows refuses the allocation, so there is nothing to check there.
"""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from pbconv.base import limits
from pbconv.base.errors import LimitError

SMALL = 2**18
"""Callers need not announce a tensor of fewer bytes."""
_BYTES_BETWEEN_LOOKS = 2**27
_RESERVE = 0.05

_unchecked = _BYTES_BETWEEN_LOOKS
_peak = 0


def announce(size: int) -> None:
    """Raise if there is no room for that many more bytes. Most calls only subtract."""
    global _unchecked
    _unchecked -= size
    if _unchecked >= 0:
        return
    free = free_bytes() if limits.current().live_bytes is None else None
    if free is not None and size > free:
        _unchecked = 0
        raise LimitError(
            f"out of memory: the run needs {size:,} more bytes, and the machine has {free:,} free; "
            "use smaller inputs, or set the limit with --max-live-bytes or Limits(live_bytes=...)"
        )
    _unchecked = _BYTES_BETWEEN_LOOKS if free is None else min(free - size, _BYTES_BETWEEN_LOOKS)


def free_bytes() -> int | None:
    """Less a reserve, and within the container's limit. None where the system does not tell."""
    try:
        sizes = _sizes("/proc/meminfo")
        total, free = sizes["MemTotal"], sizes["MemAvailable"] + sizes["SwapFree"]
        if (most := min(_container_limits(), default=total)) < total:
            total, free = most, min(free, most - _sizes("/proc/self/status")["RssAnon"])
    except (OSError, KeyError):
        if sys.platform == "win32":
            return None
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        free = total - _known_use()
    return max(free - int(total * _RESERVE), 0)


def _known_use() -> int:
    """POSIX tells only a process's peak, which is what it holds now if it has just risen."""
    import resource

    global _peak
    before, _peak = _peak, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return _peak * (1 if sys.platform == "darwin" else 1024) if _peak > before else 0


def _sizes(path: str) -> dict[str, int]:
    lines = re.findall(r"(\w+):\s+(\d+) kB", Path(path).read_text("latin-1"))
    return {name: int(size) * 1024 for name, size in lines}


@cache
def _container_limits() -> list[int]:
    """Those of this process's control group and the ones above it, in cgroup v2 and v1."""
    found, groups = [], ""
    with suppress(OSError):
        groups = Path("/proc/self/cgroup").read_text("latin-1")
    for version_1, group in re.findall(r"(?m)^\d+:(memory)?:/(.*)", groups):
        name = "memory.limit_in_bytes" if version_1 else "memory.max"
        for folder in (Path(group), *Path(group).parents):
            with suppress(OSError, ValueError):
                found.append(int(Path("/sys/fs/cgroup", version_1, folder, name).read_text()))
    return found
