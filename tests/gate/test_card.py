import hashlib
import json
import subprocess
import sys

import pytest

from tests.lab import Lab, quick_gate, toy_study, write_site
from thyrofed.card import Card
from thyrofed_client.audit import AuditLog
from thyrofed_client.card import Cards
from thyrofed_client.cohort import load_cohort

IN_A_NEW_PROCESS = """
import sys, pathlib
from thyrofed_client.card import Cards
from thyrofed_client.gate import Gate
from thyrofed_client.site import load_site
print(Cards(Gate(load_site(pathlib.Path(sys.argv[1])))).release().decode())
assert "torch" not in sys.modules
"""


def test_the_card_says_what_a_study_is_told_and_is_on_record(tmp_path, toy):
    lab = Lab([write_site(tmp_path, name, 60, {"max_epsilon": 10}) for name in "ab"])
    gate = lab.gates["a"]
    cards = Cards(gate)
    before = Card.model_validate_json(cards.release())
    assert (before.training_patients, before.epsilon_left) == ({"features": None}, 10)
    assert not cards.is_stale()
    assert not (gate.site.state / "splits.json").exists()

    results = lab.conduct(toy_study(privacy={"epsilon": 2}), tmp_path / "run")
    assert cards.is_stale()
    card = Card.model_validate_json(body := cards.release())
    assert card.training_patients == {"features": results.sites[0].declared_patients}
    assert card.epsilon_left == pytest.approx(10 - results.privacy[0].epsilon_total)
    *_, entry = AuditLog(gate.database).entries()
    assert (entry["sha256"], entry["card"]) == (hashlib.sha256(body).hexdigest(), json.loads(body))

    again = subprocess.run([sys.executable, "-c", IN_A_NEW_PROCESS, lab.files["a"]], capture_output=True)
    assert (again.returncode, again.stdout.strip()) == (0, body), again.stderr


def test_labels_do_not_change_the_card(tmp_path):
    def spoil(rows):
        return [row | {"malignant": ("", "unclear", 1)[number % 3]} for number, row in enumerate(rows)]

    gates = [
        quick_gate(write_site(tmp_path / "x", "a")),
        quick_gate(write_site(tmp_path / "y", "a", edit=spoil)),
    ]
    for gate in gates:
        load_cohort(gate.site, "features")
    clean, spoiled = (Cards(gate).release() for gate in gates)
    assert (spoiled, json.loads(clean)["training_patients"]) == (clean, {"features": 60})


def test_nothing_leaves_without_its_audit_entry(tmp_path):
    gate = quick_gate(write_site(tmp_path, "a"))
    cards, log = Cards(gate), gate.site.state / "audit.jsonl"
    log.unlink()
    log.mkdir()
    assert cards.release() is None


@pytest.mark.parametrize(
    "change",
    [{"version": "0.1 <b>"}, {"device": "a name"}, {"training_patients": {"a name": 1}}, {"note": ""}],
)
def test_a_card_has_no_room_for_text(change):
    fields = {"version": "0.1.0", "device": "cpu", "training_patients": {}}
    Card.model_validate(fields)
    with pytest.raises(ValueError, match="Card"):
        Card.model_validate(fields | change)
