"""What `site start` and `server start` share: one process a folder, a log, and a quiet end."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from thyrofed.errors import InputError


def is_running(lock: Path) -> bool:
    """The operating system frees the lock when its process dies, so this is never stale."""
    try:
        with FileLock(lock, timeout=0):
            return False
    except Timeout:
        return True


@contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    # SIGINT too, because a process that a script starts in the background is born ignoring it.
    before = {n: signal.signal(n, signal.default_int_handler) for n in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def service(lock: Path, if_running: str) -> Iterator[None]:
    """Hold `lock`, show the `thyrofed` logger, and take Ctrl-C and SIGTERM as the normal way to stop."""
    held = FileLock(lock)
    try:
        held.acquire(timeout=1)  # `is_running` holds it for an instant
    except Timeout:
        raise InputError(if_running) from None
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(logging.Formatter("%(asctime)s  %(message)s", "%Y-%m-%d %H:%M:%S"))
    with logging_to(handler) as log:
        try:
            with terminate_as_interrupt():
                yield
        except KeyboardInterrupt:
            log.info("Stopped.")
        finally:
            held.release()


@contextmanager
def logging_to(handler: logging.Handler) -> Iterator[logging.Logger]:
    log = logging.getLogger("thyrofed")
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False  # importing Opacus gives the root logger a handler, which would repeat each line
    try:
        yield log
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = True
