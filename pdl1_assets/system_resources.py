"""CPU, memory and disk limits, service locks and process cleanup."""

import ctypes
import os
import shutil
import signal
import sys
import threading
from pathlib import Path

from filelock import FileLock, Timeout

from pdl1_assets.settings import get_settings

WORKER_BYTES = 2 * 2**30
CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")


def get_cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def get_worker_count() -> int:
    """Return PDL1_WORKERS, or one worker per core, limited by memory and to 8."""
    return get_settings().workers or max(1, min(get_cpu_count(), get_memory_bytes() // WORKER_BYTES - 1, 8))


def get_memory_bytes() -> int:
    """Return the physical memory, or the container's limit if that is lower."""
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = CONTAINER_MEMORY.read_text().strip() if CONTAINER_MEMORY.exists() else ""
    return min(machine, int(limit)) if limit.isdigit() else machine


def release_freed_memory() -> None:
    """Return to the system what glibc keeps in the heaps of finished threads."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)


def get_free_disk_bytes() -> int:
    return shutil.disk_usage(get_settings().get_data_directory()).free


def get_service_lock(service: str) -> FileLock:
    """Return the lock that `pdl1 up` holds while it runs `service`."""
    return FileLock(get_settings().get_data_directory() / f"{service}.lock", timeout=0)


def is_service_running(service: str) -> bool:
    try:
        with get_service_lock(service):
            return False
    except Timeout:
        return True


def exit_with_parent() -> None:
    """Kill this process group when the parent closes stdin. The caller must be a session leader."""

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=wait, daemon=True).start()
