"""`server status`."""

from datetime import UTC, datetime
from typing import Any

from thyrofed import __version__
from thyrofed.identity import fingerprint
from thyrofed.service import is_running
from thyrofed_server.consortium.control import command
from thyrofed_server.consortium.folder import Consortium


def status(consortium: Consortium) -> dict[str, Any]:
    running = is_running(consortium.lock)
    live = command(consortium, "/status") if running else {"online": [], "versions": {}, "runs": []}
    members = []
    for name, site in sorted(consortium.members.read().items()):
        expired = site.state == "invited" and site.expires <= datetime.now(UTC)
        members.append(
            {
                "name": name,
                "state": "expired" if expired else site.state,
                "since": (site.expires if expired else site.since).isoformat(timespec="seconds"),
                "online": name in live["online"],
                "version": live["versions"].get(name),
                "fingerprint": fingerprint(site.identity) if site.identity else None,
            }
        )
    return {
        "running": running,
        "address": consortium.coordinator.address,
        "version": __version__,
        "fingerprint": consortium.coordinator.fingerprint,
        "members": members,
        "runs": live["runs"],
    }
