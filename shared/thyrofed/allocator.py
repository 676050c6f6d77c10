"""Using freed memory again. glibc returns each large block to the system, which clears it page by page when
it is next asked for: half of the CPU time of a round with a large network."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # from malloc.h
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """From now on, and up to 2 GB of it. For a process of our own, never for a notebook's."""
    if _glibc:
        _glibc.mallopt(_MMAP_MAX, 0)
        _glibc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)


def return_freed_memory() -> None:
    if _glibc:
        _glibc.malloc_trim(0)
