"""A command in namespaces of its own: its network has loopback alone, and what it starts ends with it."""

import os
import re
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
SAMPLE_S = 0.5  # reading a large process's pages takes some milliseconds, which must not slow the command


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float
    own_mb: float  # without pages of files, such as libraries, which the system can take back
    output: str


def run_isolated(command, folder, environment, limit_s):
    log, peaks_mb, began = folder / "output.log", (0.0, 0.0), time.perf_counter()
    with log.open("wb") as file:
        process = subprocess.Popen(
            [*UNSHARE, "sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh", *map(str, command)],
            cwd=folder,
            env=os.environ | {key: str(value) for key, value in environment.items()},
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
        )
    try:
        while process.poll() is None and time.perf_counter() - began < limit_s:
            peaks_mb = tuple(map(max, peaks_mb, memory_mb(process.pid)))
            with suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_S)
        seconds, status = time.perf_counter() - began, process.poll()
    finally:
        process.kill()
        process.wait()
    output = log.read_text(errors="replace")
    if status != 0:
        cause = f"ran for over {limit_s} s" if status is None else f"ended with status {status}"
        raise RuntimeError(f"{command[1]} {cause}.\n{output[-3000:]}")
    return Cost(seconds, *peaks_mb, output)


def memory_mb(pid):
    """Of a process and its descendants now, with shared pages counted once: all, and all but files' pages.

    The first is never under a single process's peak, which the kernel knows exactly.
    """
    together, alone, own, waiting = 0, 0, 0, [pid]
    while waiting:
        folder = Path(f"/proc/{waiting.pop()}")
        with suppress(OSError, KeyError):  # it has ended meanwhile
            text = (folder / "smaps_rollup").read_text() + (folder / "status").read_text()
            kb = {name: int(size) for name, size in re.findall(r"(\w+):\s*(\d+) kB", text)}
            together, alone = together + kb["Pss"], max(alone, kb["VmHWM"])
            own += kb["Pss_Anon"] + kb["Pss_Shmem"]
        with suppress(OSError):
            for children in folder.glob("task/*/children"):
                with suppress(OSError):
                    waiting += children.read_text().split()
    return max(together, alone) * 1024 / 1e6, own * 1024 / 1e6
