import json
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from thyrofed.errors import InputError
from thyrofed.invitation import Enrolment, public_pem, read_invitation
from thyrofed_server.consortium.folder import open_consortium


def request(invitation, seed=1, **changes):
    key = ec.derive_private_key(seed, ec.SECP384R1()).public_key()
    fields = {"site": invitation.site, "token": invitation.token, "identity": f"{seed:064x}"}
    return Enrolment(**fields | {"node_key": public_pem(key)} | changes)


def test_an_invitation_admits_one_of_many_who_race_for_it(lab):
    invitation = lab.invite("oslo")

    def attempt(seed):
        try:
            open_consortium(lab.consortium.folder).members.enrol(request(invitation, seed))
        except InputError as refusal:
            return str(refusal)
        return seed

    outcomes = list(ThreadPoolExecutor(8).map(attempt, range(1, 9)))
    (winner,) = [outcome for outcome in outcomes if isinstance(outcome, int)]
    assert sum("already been used" in str(outcome) for outcome in outcomes) == 7
    assert attempt(winner) == winner  # the site whose answer was lost may ask again
    assert lab.consortium.members.joined()["oslo"].identity == f"{winner:064x}"


def test_invitations_that_admit_nobody(lab):
    members = lab.consortium.members
    replaced, oslo, lima = lab.invite("oslo"), lab.invite("oslo"), lab.invite("lima")
    members.revoke("lima")
    for attempt, cause in [
        (request(replaced), "does not know"),
        (request(oslo, site="lima"), "does not know"),
        (request(oslo, site="nobody"), "does not know"),
        (request(lima), "revoked"),
        (request(lab.invite("late", days=-1e-6)), "expired"),
    ]:
        with pytest.raises(InputError, match=cause):
            members.enrol(attempt)
    assert members.joined() == {}


def test_two_sites_cannot_share_keys(lab):
    lab.consortium.members.enrol(request(lab.invite("oslo")))
    with pytest.raises(InputError, match="its own state folder"):
        lab.consortium.members.enrol(request(lab.invite("lima"), 2, identity=f"{1:064x}"))


def test_commands_keep_secrets_private_and_the_token_only_in_the_invitation(thyrofed, tmp_path):
    hub, file = tmp_path / "hub", tmp_path / "invitation"
    assert thyrofed("server", "init", hub, "--host", "Fed.Example.org", "--port", 443).status == 0
    assert thyrofed("server", "invite", hub, "北京", "--out", file).status == 0
    invitation = read_invitation(file)
    assert (invitation.site, invitation.coordinator.address) == ("北京", "fed.example.org:443")
    assert not any(invitation.token in path.read_text() for path in hub.iterdir())
    assert {stat.S_IMODE(path.stat().st_mode) for path in (file, hub / "authority.key")} == {0o600}
    found = json.loads(thyrofed("server", "status", hub, "--json").out)
    assert (found["running"], [site["state"] for site in found["members"]]) == (False, ["invited"])
    assert "北京" in thyrofed("server", "status", hub).out


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_invitation_survives_notepad(lab, encoding):
    invitation, file = lab.invite("007"), lab.folder / "007.invitation"
    file.write_text(file.read_text(), encoding=encoding, newline="\r\n")
    assert read_invitation(file) == invitation


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("init hub --host localhost", "already holds a consortium"),
        ("init new --host https://fed.example.org", "without https://"),
        ("init new --host fed.example.org:443", "or a port"),
        ("init new --host 0.0.0.0", "cannot dial"),
        ("init new --host localhost --port 70000", "port"),
        ("invite new lima --out file", "not a consortium's folder"),
        ("invite hub ../lima --out file", "not a valid name"),
        ("invite hub all --out file", "meaning of its own"),
        ("invite hub OSLO --out file", "already a site called 'oslo'"),
        ("invite hub oslo --out file", "already joined"),
        ("invite hub lima --out hub/authority.key", "exists"),
        ("invite hub lima --out oslo.invitation", "exists"),
        ("invite hub lima --out file --days 0", "--days"),
        ("revoke hub olso", "Did you mean 'oslo'"),
        ("resume hub new", "not a run's folder"),
    ],
)
def test_wrong_input_changes_nothing(lab, thyrofed, monkeypatch, arguments, cause):
    lab.consortium.members.enrol(request(lab.invite("oslo")))
    monkeypatch.chdir(lab.folder)

    def files():
        return {path: path.is_file() and path.read_bytes() for path in lab.folder.rglob("*")}

    before = files()
    finished = thyrofed("server", *arguments.split())
    assert (finished.status, cause in finished.err) == (2, True), finished.err
    assert files() == before
