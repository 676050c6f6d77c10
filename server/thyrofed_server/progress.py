"""Lines on the terminal that say how far a run is."""

import sys
import time

QUIET_S = 2.0  # between lines that carry no result


class Progress:
    def __init__(self) -> None:
        self._first: dict[str, tuple[float, int]] = {}
        self._last_line = time.monotonic()

    def say(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)
        self._last_line = time.monotonic()

    def update(self, activity: str, done: int, total: int, result: str = "") -> None:
        now = time.monotonic()
        began, done_then = self._first.setdefault(activity, (now, done))
        parts = [f"{activity}: {done} of {total}", result]
        if done_then < done < total:
            minutes, seconds = divmod(round((now - began) / (done - done_then) * (total - done)), 60)
            parts.append(f"about {minutes}:{seconds:02} left")
        if result or now - self._last_line > QUIET_S:
            self.say(", ".join(filter(None, parts)))
