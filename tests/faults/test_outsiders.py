"""Whom the coordinator turns away, and which studies a site does, across network namespaces."""

import json
import shutil
import socket
import ssl

import httpx
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from tests.consortium.test_gateway import signed
from tests.faults.rig import HUB
from tests.lab import write_site
from thyrofed.invitation import private_pem
from thyrofed_client.link.membership import load_membership
from thyrofed_server.consortium.folder import open_consortium


def test_strangers_used_invitations_other_routes_and_revoked_sites(remote, network):
    from flwr.supercore.protobuf.translation import PROTOBUF_REQUEST_TYPES

    remote.found(remote.tables("a"), network.addresses[HUB])
    state, coordinator = remote.folder / "a.state", open_consortium(remote.hub).coordinator

    stranger = write_site(remote.folder / "stranger", "a")
    again = remote.thyrofed("outside", "site", "join", stranger, remote.folder / "a.invitation")
    assert again.says("already been used").ends() == 2
    (key,) = stranger.with_suffix(".state").glob("node-*.key")
    key.write_bytes(private_pem(ec.generate_private_key(ec.SECP384R1())))
    shutil.copy(state / "membership.json", key.parent)
    assert remote.thyrofed("outside", "site", "start", stranger).says("not a member").ends() == 1

    def statuses():
        tls, member = ssl.create_default_context(cadata=coordinator.authority), load_membership("a", state)
        with httpx.Client(base_url=f"https://{coordinator.address}", verify=tls, trust_env=False) as client:
            return {
                path: client.request(method, path, headers=signed(member.key)).status_code
                for method, path in PROTOBUF_REQUEST_TYPES
                if not path.startswith("/v1/fleet/")
            }

    answers = network.spaces["a"].call(statuses)
    assert {"/v1/control/start-run", "/v1/runtime/push-messages"} <= answers.keys()
    assert set(answers.values()) == {404}
    private_port = json.loads((remote.hub / "local.json").read_text())["port"]
    with pytest.raises(ConnectionRefusedError):
        network.spaces["a"].call(socket.create_connection, (coordinator.host, private_port))

    remote.sites["a"].says("Connected")
    remote.thyrofed(HUB, "server", "revoke", remote.hub, "a").succeeds()
    assert remote.sites["a"].says("revoked this site").ends() == 1
    assert remote.start_site("a").says("revoked this site").ends() == 1


def test_a_study_that_was_altered_after_its_approval_is_not_answered(remote, network):
    remote.found(remote.tables("ab", auto_approve=False), network.addresses[HUB])
    for name, file in remote.files.items():
        remote.thyrofed(name, "site", "approve", file, remote.study(1, masking=False), "--yes").succeeds()
    run = remote.run(remote.study(2, masking=False), remote.folder / "run").says("has yet to approve")
    declined = remote.thyrofed("a", "site", "approve", remote.files["a"], "--decline", "--yes").succeeds()
    assert "training.rounds: 1 -> 2" in declined.output
    assert run.says("The site a has declined").ends() == 2
    for name in remote.files:
        assert '"release", "run"' not in (remote.folder / f"{name}.state" / "audit.jsonl").read_text()
    remote.run(remote.study(1, masking=False), remote.folder / "as approved").succeeds()
