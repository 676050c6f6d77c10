"""A profile by CPU time, which other work on the machine does not distort as it does one by the clock."""

import resource
import signal
import time
from collections import Counter
from contextlib import contextmanager

INTERVAL_S = 0.005
SHOWN = 20


@contextmanager
def sampled(title):
    """Charges CPU time, and each rise of the peak memory, to the main thread's innermost function of ours."""
    spent, grown, last = Counter(), Counter(), _usage()

    def sample(_, frame):
        nonlocal last
        now, place = _usage(), _place(frame)
        spent[place] += now[0] - last[0]
        grown[place] += now[1] - last[1]
        last = now

    signal.signal(signal.SIGPROF, sample)
    signal.siginterrupt(signal.SIGPROF, False)
    signal.setitimer(signal.ITIMER_PROF, INTERVAL_S, INTERVAL_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(f"Profile of {title}: {spent.total():.2f} s of CPU")
        for place, seconds in spent.most_common(SHOWN):
            print(f"{seconds:8.2f} s {seconds / spent.total():4.0%}  {place}")
        print(f"Its peak memory, {last[1]:.0f} MB, rose by")
        for place, size_mb in (+grown).most_common(SHOWN // 2):
            print(f"{size_mb:7.0f} MB       {place}", flush=True)


def _usage():
    return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def _place(frame):
    place = None
    while frame:
        module = frame.f_globals.get("__name__", "")
        if frame.f_code.co_name == "_find_and_load":
            return "importing"
        if place is None and module.startswith("thyrofed"):
            place = f"{module}.{frame.f_code.co_qualname}"
        frame = frame.f_back
    return place or "outside thyrofed"
