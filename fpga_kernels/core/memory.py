"""Refuse a job that this machine's memory cannot hold, before the system has to kill it."""

import gc
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.units import format_size

_UNCHECKED_BYTES = 32 << 20
_CGROUP = Path("/sys/fs/cgroup")


def require_memory(need_bytes: int, doing: str) -> None:
    if need_bytes > _UNCHECKED_BYTES and need_bytes > (free_bytes := available_bytes()):
        raise InputError(
            f"{doing} needs about {format_size(need_bytes)} of memory, and "
            f"{format_size(free_bytes)} is free; choose a smaller problem"
        )


def available_bytes() -> int:
    return max(0, min(_headrooms()))


def _headrooms() -> Iterator[int]:
    """The bytes left under the machine's limit, the process's, and a container's."""
    yield psutil.virtual_memory().available
    used = psutil.Process().memory_info()
    limit_bytes, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit_bytes != resource.RLIM_INFINITY:
        yield limit_bytes - used.vms
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):  # The file is absent, or says "max".
            yield int((_CGROUP / name).read_text()) - used.rss


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause garbage collection, which is a third of the time that DaCe and Amaranth take."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
