"""`site join` and `site doctor`, against a real server."""

import json
import select
import shutil
import socket
import socketserver
import threading
from base64 import b64encode
from datetime import datetime, timedelta

import pytest

from tests.consortium.lab import Lab
from thyrofed.identity import fingerprint, identity_key, public_identity
from thyrofed_client.link import connection, fleet
from thyrofed_client.link.doctor import link_findings


def link(hub, name):
    return {x.check: x for x in link_findings(name, hub.folder / name, hub.folder / name / "start.lock")}


def test_joining_makes_private_keys_that_stay_and_uses_up_the_invitation(hub, thyrofed):
    hub.invite("oslo")
    file, site = hub.folder / "oslo.invitation", hub.site_file("oslo")
    assert "has not joined" in thyrofed("site", "start", site).err
    joined = thyrofed("site", "join", site, file)
    assert joined.status == 0
    mark = fingerprint(public_identity(identity_key(site.parent)))
    assert mark in joined.out
    assert mark in thyrofed("server", "status", hub.consortium.folder).out
    keys = list(site.parent.glob("*.key"))
    assert [key.stat().st_mode & 0o777 for key in keys] == [0o600, 0o600]
    held = "".join(path.read_text() for path in hub.consortium.folder.iterdir())
    assert not any(key.read_text().splitlines()[2][:16] in held for key in keys if "node" in key.name)

    for again in (site, hub.site_file("oslo", folder="thief")):
        refused = thyrofed("site", "join", again, file)
        assert (refused.status, "already been used" in refused.err) == (2, True)
    report = thyrofed("site", "doctor", site, "--json")
    results = {check["check"]: check["result"] for check in json.loads(report.out)["checks"]}
    assert (report.status, results["link"], results["codecs"]) == (0, "ok", "ok")
    assert "oslo" not in hub.online()


def test_wrong_files_are_named_and_leave_the_invitation_unused(hub, thyrofed):
    hub.invite("lima")
    file, site, cut = hub.folder / "lima.invitation", hub.site_file("lima"), hub.folder / "cut.invitation"
    lines = file.read_text().splitlines(keepends=True)
    cut.write_text("".join(lines[:-8] + lines[-4:]))
    for arguments, cause in [
        ((hub.site_file("quito"), file), "is for 'lima'"),
        ((site, site), "not an invitation"),
        ((site, cut), "damaged"),
    ]:
        refused = thyrofed("site", "join", *arguments)
        assert (refused.status, cause in refused.err) == (2, True), refused.err
    assert thyrofed("site", "join", site, file).status == 0


def test_a_site_trusts_only_its_consortium_s_certificate(hub, thyrofed, tmp_path):
    other = Lab(tmp_path)
    invitation = other.invite("accra")
    file, site = tmp_path / "accra.invitation", other.site_file("accra")
    assert "Nothing accepts connections" in thyrofed("site", "join", site, file).err
    impostor = invitation.coordinator.model_copy(update={"port": hub.consortium.coordinator.port})
    invitation.model_copy(update={"coordinator": impostor}).write(file)
    assert "does not have the consortium's certificate" in thyrofed("site", "join", site, file).err
    shutil.copytree(hub.join("accra"), site.parent, dirs_exist_ok=True)
    assert "--replace" in thyrofed("site", "join", site, file).err


@pytest.mark.parametrize(("hours", "way"), [(1, "ahead of"), (-1, "behind")])
def test_a_wrong_clock_is_named_and_does_not_break_the_link(hub, monkeypatch, hours, way):
    class Wrong(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(hours=hours)

    name = hub.join(f"clock{hours}").name
    monkeypatch.setattr(fleet, "datetime", Wrong)
    monkeypatch.setattr(connection, "datetime", Wrong)
    found = link(hub, name)
    assert (found["link"].result, found["clock"].result, way in found["clock"].detail) == (
        "ok",
        "warning",
        True,
    )


def test_a_proxy_with_a_password(hub, monkeypatch):
    class Proxy(socketserver.BaseRequestHandler):
        def handle(self):
            if b64encode(b"ward:p@ss/word") not in self.request.recv(4096):
                self.request.sendall(
                    b"HTTP/1.1 407 Proxy Authentication Required\r\ncontent-length: 0\r\n\r\n"
                )
                return
            with socket.create_connection(("127.0.0.1", hub.consortium.coordinator.port)) as far:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {far: self.request, self.request: far}
                while data := (near := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[near].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        address = f"127.0.0.1:{proxy.server_address[1]}"
        monkeypatch.setenv("HTTPS_PROXY", f"http://ward:p%40ss%2Fword@{address}")
        hub.join("walled")
        assert f"through the proxy {address}" in link(hub, "walled")["link"].detail
        for value, cause in [
            (f"ward:secret@{address}", "Check the user"),
            (f"socks5://a:secret@{address}", "must"),
        ]:
            monkeypatch.setenv("HTTPS_PROXY", value)
            detail = link(hub, "walled")["link"].detail
            assert (cause in detail, "secret" in detail) == (True, False), detail
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert "directly" in link(hub, "walled")["link"].detail
        proxy.shutdown()
