"""A run that cannot go on: saying for whom it waits, and letting other studies pass meanwhile."""

import time
from collections.abc import Callable, Sequence

from thyrofed_server.progress import Progress, Why, with_reasons

# Told whether this run could work now, it names the studies that have the sites first.
Queue = Callable[[bool], Sequence[str]]

QUEUE_POLL_S = 1.0
FIRST_NOTICE_S = 5.0  # for a site that is offline or has yet to approve
REPEAT_NOTICE_S = 120.0


def await_turn(queue: Queue, progress: Progress) -> None:
    told: Sequence[str] = ()
    while ahead := queue(True):
        if ahead != told:
            progress.say(f"Queued behind {', '.join(ahead)}.")
        told = ahead
        progress.show(behind=tuple(ahead), waiting={})
        time.sleep(QUEUE_POLL_S)
        progress.idled(QUEUE_POLL_S)
    progress.show(behind=())


class Wait:
    """For the replies to one request. A site that is not in `holdups` is working on it."""

    def __init__(self, queue: Queue, progress: Progress) -> None:
        self.holdups: dict[str, Why] = {}
        self._queue, self._progress, self._since = queue, progress, time.time()
        self._began = self._last_work = self._last_look = time.monotonic()
        self._next_notice, self._has_turn = self._began + FIRST_NOTICE_S, True

    def pause(self, sites: Sequence[str]) -> None:
        """Briefly at first, since most replies come at once."""
        now, whom = time.monotonic(), {name: self.holdups.get(name, "working") for name in sites}
        self._progress.waiting(whom, self._since)
        if "working" in whom.values():
            self._last_work = now
        else:
            self._progress.idled(now - self._last_look)
        self._last_look = now
        if self._has_turn and now - self._last_work > FIRST_NOTICE_S:
            self._queue(False)  # other studies may pass, until this one's next step
            self._has_turn = False
        if now >= self._next_notice and (self.holdups or now - self._began > REPEAT_NOTICE_S):
            approving = "has yet to approve" in whom.values()
            hint = " Sites approve with `thyrofed site approve`." if approving else ""
            self._progress.say(f"Waiting for {with_reasons(whom)}.{hint}")
            self._next_notice = now + REPEAT_NOTICE_S
        time.sleep(min(0.25, 0.002 + (now - self._began) / 20))

    def end(self) -> None:
        self._progress.waiting({}, self._since)
