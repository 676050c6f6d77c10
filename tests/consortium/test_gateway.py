"""What the public port answers, and to whom."""

import http.client
import json
import ssl
from base64 import b64encode
from datetime import UTC, datetime

import httpx
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Message

from tests.consortium.lab import listening, message, payload
from thyrofed import __version__, transport
from thyrofed.invitation import public_pem
from thyrofed.parcel import Parcel
from thyrofed_client.link.connection import Connection, LinkError, RefusedError, UnwantedError
from thyrofed_client.link.fleet import Fleet
from thyrofed_client.link.membership import load_membership


def raw(hub, method, path, body=b"", headers=()):
    """Sends the path as it is written, which httpx would tidy."""
    coordinator = hub.consortium.coordinator
    tls = ssl.create_default_context(cadata=coordinator.authority)
    connection = http.client.HTTPSConnection(coordinator.host, coordinator.port, context=tls)
    connection.request(method, path, body, {"thyrofed-version": __version__, **dict(headers)})
    response = connection.getresponse()
    return response.status, response.read()


def signed(key, signer=None):
    from flwr.supercore.primitives.asymmetric import sign_message

    timestamp = datetime.now(UTC).isoformat()
    return {
        "content-type": "application/protobuf",
        "flwr-timestamp": timestamp,
        "flwr-public-key": b64encode(public_pem(key.public_key()).encode()).decode(),
        "flwr-signature": b64encode(sign_message(signer or key, timestamp.encode())).decode(),
    }


@pytest.fixture(scope="module")
def key(hub):
    return load_membership("insider", hub.join("insider")).key


def test_no_other_route_of_flower_s_answers_even_to_a_member(hub, key):
    from flwr.supercore.protobuf.translation import PROTOBUF_REQUEST_TYPES

    answering = {
        path for method, path in PROTOBUF_REQUEST_TYPES if raw(hub, method, path, b"", signed(key))[0] != 404
    }
    assert {"/v1/control/start-run", "/v1/runtime/acquire-task"} <= {
        path for _, path in PROTOBUF_REQUEST_TYPES
    }
    assert {path.removeprefix("/v1/fleet/") for path in answering} == {
        *("activate-node", "deactivate-node", "send-node-heartbeat"),
        *("pull-messages", "push-messages", "pull-object", "push-object"),
    }


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_other_paths_and_spellings_are_not_found(hub, key, method):
    for path in [
        *("/", "/docs", "/openapi.json", "/health", "/status", "/stop", "/run", "//v1/control/list-runs"),
        "/v1/fleet/../control/list-runs",
        "/v1/fleet/%2e%2e/control/list-runs",
        "/v1/fleet/pull-messages/../../control/list-runs",
        "/v1/fleet/pull-messages%3f/../../control/list-runs",
        "/v1/fleet/pull-messages/",
    ]:
        assert raw(hub, method, path, b"", signed(key))[0] == 404, path


def test_a_host_header_cannot_hide_a_request_from_the_checks(hub, key):
    """Flower's middlewares read the path from a URL that is rebuilt with the Host header."""
    for host in ("x/health?", "x/v1/control/list-runs?", "x#"):
        status, _ = raw(hub, "POST", "/v1/fleet/deactivate-node", b"\x08\x05", signed(key) | {"host": host})
        assert status == 401  # node 5 is not this member


def test_strangers_are_refused_before_their_body_is_read(hub, key):
    stranger, promised = ec.generate_private_key(ec.SECP384R1()), {"content-length": "1000000"}
    for headers, status in [({}, 401), (signed(stranger), 403), (signed(key, signer=stranger), 403)]:
        assert raw(hub, "POST", "/v1/fleet/push-object", b"", headers | promised)[0] == status


def test_bodies_that_are_too_large_unmeasured_or_malformed(hub, key):
    assert raw(hub, "POST", "/v1/enrol", b"", {"content-length": "5000"})[0] == 413
    assert (
        raw(hub, "POST", "/v1/fleet/push-object", b"", signed(key) | {"content-length": "7000000"})[0] == 413
    )
    assert raw(hub, "POST", "/v1/enrol", b"0\r\n\r\n", {"transfer-encoding": "chunked"})[0] == 411
    bad_key = {"site": "a", "token": "0" * 64, "identity": "0" * 64, "node_key": "?"}
    for body in (b"", b"\xff", b"[]", b"[" * 4000, json.dumps(bad_key).encode()):
        assert raw(hub, "POST", "/v1/enrol", body)[0] == 400
    assert raw(hub, "POST", "/v1/fleet/push-messages", b"\xff\xff", signed(key))[0] == 400


def test_a_member_cannot_answer_for_another(hub):
    with hub.fleet("honest") as honest, hub.fleet("forger") as forger, hub.grid("honest", "forger") as grid:
        sent = grid.push_messages([message(b"question", honest.node_id)])
        question = honest.receive()
        with pytest.raises(UnwantedError):
            forger.send(Parcel(Message(message(b"forged", 1).content, reply_to=question)))
        honest.send(Parcel(Message(message(b"true", 1).content, reply_to=question)))
        assert [payload(reply) for reply in grid.pull_messages(sent)] == [b"true"]


@pytest.mark.parametrize(
    ("version", "kind", "remedy"),
    [("0.0.9", RefusedError, "This site must upgrade"), ("99.0.0", LinkError, "older .* must upgrade")],
)
def test_the_older_side_is_told_to_upgrade(hub, key, monkeypatch, version, kind, remedy):
    monkeypatch.setattr(transport, "__version__", version)
    with Connection(hub.consortium.coordinator) as connection, pytest.raises(kind, match=remedy):
        Fleet(connection, key).activate()


def test_the_only_other_port_is_on_loopback_and_needs_the_folder_s_token(hub):
    access = json.loads(hub.consortium.local_access.read_text())
    assert listening(hub.server) == {
        ("127.0.0.1", hub.consortium.coordinator.port),
        ("127.0.0.1", access["port"]),
    }
    assert hub.consortium.local_access.stat().st_mode & 0o077 == 0
    with httpx.Client(base_url=f"http://127.0.0.1:{access['port']}") as client:
        assert {client.post(path).status_code for path in ("/stop", "/run", "/v1/runtime/get-nodes")} == {401}
        owner = {"authorization": f"Bearer {access['token']}"}
        assert client.post("/v1/control/start-run", headers=owner).status_code == 404
