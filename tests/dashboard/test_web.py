"""The dashboard of a real server with real sites, in Chromium. Its pictures stay in the test's folder."""

import json
import signal

import httpx
import pytest

from tests.consortium.lab import until
from thyrofed import __version__
from thyrofed_client.link.connection import LinkError
from thyrofed_server.consortium.status import status

TYPED = '</textarea><img src="x" id="planted">'


def toy(rounds, **keys):
    return json.dumps({"system": "toy", "training": {"rates": [0.3] * rounds}} | keys)


def states(hub):
    found = status(hub.consortium)
    return {run["study"]: run["state"] for run in (*found["past_runs"], *found["runs"])}


def test_the_token_is_needed_and_leaves_the_address_and_stays_out_of_the_log(hub, thyrofed):
    base, _, token = hub.link.partition("?token=")
    assert thyrofed("server", "dashboard", hub.consortium.folder).out.split()[0] == hub.link
    assert token not in hub.server.output
    with httpx.Client(base_url=base, trust_env=False) as client:
        for path in ("", "?token=", "?token=é", "launch", "live.js", "runs/0/report.html"):
            assert client.get(path).status_code == 401
        entered = client.get(hub.link)
        assert (entered.status_code, token in entered.headers["location"]) == (303, False)
        cookie = entered.headers["set-cookie"]
        assert all(part in cookie for part in ("HttpOnly", "SameSite=lax", f"Path={client.base_url.path}"))
        assert "Nobody has been invited" in client.get("").text
        # The browser's token does not open the commands' routes.
        commands = client.base_url.join("/status")
        assert client.post(commands, headers={"authorization": f"Bearer {token}"}).status_code == 401


def test_other_pages_and_bad_requests_are_refused(hub):
    with hub.visitor() as client:
        for origin in ("null", "http://127.0.0.1:1", "http://other.invalid"):
            assert (
                client.post("launch", data={"study": toy(1)}, headers={"origin": origin}).status_code == 403
            )
        assert client.get("", headers={"host": "other.invalid"}).status_code == 403
        assert client.get("", headers={"host": "localhost:9000"}).status_code == 200  # through a tunnel
        assert client.post("launch", data={"study": "x" * 2**20}).status_code == 413
        for path in ("runs/0", "runs/0/stop", "runs/%2e%2e/authority.key", "nothing"):
            assert client.get(path).status_code == 404
    assert not (hub.consortium.folder / "runs").exists()


def test_only_a_well_formed_card_is_taken_and_a_revoked_site_shows_none(hub):
    def card():
        return next(site["card"] for site in status(hub.consortium)["members"] if site["name"] == "aside")

    fields = {"version": __version__, "device": "cuda", "training_patients": {"ct": 1234, "features": None}}
    with hub.fleet("aside") as fleet, hub.visitor() as client:
        for wrong in (b"", b"[]", json.dumps(fields | {"version": TYPED}).encode()):
            with pytest.raises(LinkError, match="not a site's card"):
                fleet.send_card(wrong)
        assert card() is None
        fleet.send_card(json.dumps(fields).encode())
        assert all(words in client.get("").text for words in ("CUDA GPU", "1,234", "not checked"))
    hub.consortium.members.revoke("aside")
    assert card() is None


@pytest.fixture(scope="module")
def sites(hub):
    policies = {"harbor": {}, "hillside": {}, "riverside": {"auto_approve": False, "max_epsilon": 12}}
    started = {name: hub.start_real_site(name, 100 + 5 * len(name), policies[name]) for name in policies}
    hub.invite("北京")
    until(lambda: sum(bool(site["card"]) for site in status(hub.consortium)["members"]) == 3)
    return started


def test_studies_from_launch_to_report(hub, sites, browser, tmp_path, thyrofed):
    browser.open(hub.link)
    assert "token" not in browser.value("location.href")
    home = browser.value("location.href")
    members = " ".join(browser.text("#members").split())
    assert f"online {__version__} CPU features 78 no limit" in members
    assert "CPU features 87 12.00 of 12 北京 invited" in members

    # A wrong study comes back with its cause, and with what was typed.
    browser.open(home + "launch")
    browser.type("#study", f"system: '{TYPED}'")
    browser.click("#launch")
    browser.shows(TYPED, ".alarms:not(#gone)")
    assert browser.value("document.forms[0].study.value") == f"system: '{TYPED}'"
    assert browser.value("document.getElementById('planted') === null")
    browser.picture(tmp_path / "refused.png")

    # The first study waits for approval. It is named after its file, as on the command line.
    (tmp_path / "all three.yaml").write_text(toy(2, privacy={"epsilon": 4}))
    browser.choose("#chooser", tmp_path / "all three.yaml")
    until(lambda: browser.value("document.forms[0].study.value.includes('epsilon')"))
    browser.click("#launch")
    browser.shows("riverside (has yet to approve)")

    # The second passes it, and the third queues behind the second. A form sent twice is one run.
    pair = ["harbor", "hillside"]
    with hub.visitor() as client:
        form = {"form": "1", "file": "../long", "study": toy(500, sites=pair, masking=False)}
        long, again = (client.post("launch", data=form).headers["location"] for _ in range(2))
        assert long == again
        until(lambda: any(run["done"] for run in hub.runs()))
        client.post(
            "launch", data={"form": "2", "file": "short.yaml", "study": toy(1, sites=pair, masking=False)}
        )
    browser.open(home)
    browser.shows("Queued behind long")
    assert states(hub) == {"all-three": "waiting for approval", "long": "running", "short": "queued"}
    browser.shows("left in this stage")
    browser.shows("all-three: not yet", "#members")
    points = "document.querySelector('polyline').points.length"
    drawn = browser.value(points)
    until(lambda: browser.value(points) > drawn)  # with no reload

    sites["hillside"].send_signal(signal.SIGSTOP)
    browser.shows("for hillside (working)")
    browser.resize(1180, 1250)
    browser.picture(tmp_path / "overview.png")
    browser.resize(390, 1500)
    browser.picture(tmp_path / "phone.png")
    assert browser.value("document.documentElement.scrollWidth") <= 390
    browser.resize(1180, 900)
    assert "Queued behind long" in thyrofed("server", "status", hub.consortium.folder).out
    sites["hillside"].send_signal(signal.SIGCONT)

    key = long.rpartition("/")[2]
    browser.click(f"#stop-{key}")
    browser.shows("stopped from the dashboard", "#standing")
    assert "<b>dashboard" in browser.text("#standing")
    drawn = browser.value(points)
    browser.picture(tmp_path / "stopped.png")
    until(lambda: states(hub)["short"] == "finished")
    audit = hub.folder / "sites" / "harbor.state" / "audit.jsonl"
    assert "the site's card" in audit.read_text().partition("privacy spent")[2]  # again after a run
    browser.click(f"#resume-{key}")
    until(lambda: (browser.value(f"document.querySelector('polyline') && {points}") or 0) > drawn)
    assert "stopped" not in browser.text("#standing")
    sites["hillside"].terminate()
    browser.shows("hillside (offline)")
    assert states(hub)["long"] == "waiting for sites"

    # The runs and the cards outlast the server, and the old page says that it is out of date.
    assert thyrofed("server", "stop", hub.consortium.folder).status == 0
    browser.shows("out of date")
    for site in sites.values():
        site.kill()
    hub.start_server()
    assert states(hub) == {"all-three": "stopped", "long": "stopped", "short": "finished"}
    browser.open(hub.link)
    browser.shows("12.00 of 12")
    browser.picture(tmp_path / "earlier.png")
    browser.click("[id^=report]")
    browser.shows("Who took part in which round")
    assert browser.value("origin") == "null"  # sandboxed

    addresses = {each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")}
    assert all(address.startswith(("http://127.0.0.1:", "data:")) for address in addresses)
    assert not browser.seen("Runtime.exceptionThrown")
    assert not [each for each in browser.seen("Log.entryAdded") if each["entry"]["source"] == "security"]
