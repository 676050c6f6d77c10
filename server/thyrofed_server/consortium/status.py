"""The members and the runs, as `server status` and the dashboard show them."""

import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from thyrofed import __version__
from thyrofed.identity import fingerprint
from thyrofed.service import is_running
from thyrofed_server.consortium.control import command
from thyrofed_server.consortium.folder import Consortium
from thyrofed_server.consortium.records import Records, run_key
from thyrofed_server.progress import Live, read_live


def status(consortium: Consortium) -> dict[str, Any]:
    if is_running(consortium.lock):
        return command(consortium, "/status")
    return describe(consortium, Records(consortium.folder), set(), {}, {}) | {"running": False}


def describe(
    consortium: Consortium,
    records: Records,
    online: set[str],
    versions: dict[str, str],
    running: dict[Path, Live],
) -> dict[str, Any]:
    """`running` has what is known of each run before it has published anything."""
    members = []
    for name, site in sorted(consortium.members.read().items()):
        expired = site.state == "invited" and site.expires <= datetime.now(UTC)
        card = records.cards.get(site.identity) if site.state == "joined" else None
        # A site that is refused for its version sends no card, and states only the first two numbers.
        version = versions.get(name)
        if card and (version is None or card.version.startswith(f"{version}.")):
            version = card.version
        members.append(
            {
                "name": name,
                "state": "expired" if expired else site.state,
                "since": (site.expires if expired else site.since).isoformat(timespec="seconds"),
                "online": name in online,
                "version": version,
                "fingerprint": fingerprint(site.identity) if site.identity else None,
                "card": card.model_dump(mode="json") if card else None,
            }
        )
    past = {out: live for out in records.runs if out not in running and (live := read_live(out))}
    return {
        "running": True,
        "address": consortium.coordinator.address,
        "version": __version__,
        "fingerprint": consortium.coordinator.fingerprint,
        "members": members,
        "runs": [_run(out, read_live(out) or live, going_on=True) for out, live in running.items()],
        "past_runs": [_run(out, live, going_on=False) for out, live in reversed(past.items())],
    }


def _run(out: Path, live: Live, *, going_on: bool) -> dict[str, Any]:
    reasons, now = set(live.waiting.values()), time.time()
    if live.finished or not going_on:
        state = "finished" if live.finished else "stopped"
    elif live.behind:
        state = "queued"
    elif "has yet to approve" in reasons:
        state = "waiting for approval"
    else:
        state = "waiting for sites" if reasons - {"working"} else "running"
    activity = live.activity[:1].upper() + live.activity[1:]
    if live.total:
        activity += f": {live.done} of {live.total}"
    if live.model[1] > 1:
        activity = f"Model {live.model[0]} of {live.model[1]}. {activity}".strip()
    return {
        "key": run_key(out),
        "study": live.study,
        "out": str(out),
        "sites": live.sites,
        "approved": live.approved,
        "began": live.began,
        "state": state,
        "activity": "" if live.finished else activity,
        "done": live.done,
        "total": live.total,
        "left_s": live.ends - now if state == "running" and live.ends and live.ends > now else None,
        "behind": live.behind if going_on else (),
        "waiting": live.waiting if going_on else {},
        "waited_s": now - live.waiting_since if going_on and live.waiting else None,
        "problem": (live.problem or "It ended unfinished.") if state == "stopped" else "",
    }
