from thyrofed.card import Card
from thyrofed_server.consortium.records import Records


def test_runs_and_cards_move_with_the_folder(tmp_path):
    card = Card(
        version="1.2.3", device="cuda", training_patients={"ct": None, "features": 12}, max_epsilon=1e-5
    )
    records = Records(tmp_path / "hub")
    for out in (tmp_path / "hub" / "runs" / "a", tmp_path / "北京 b", tmp_path / "hub" / "runs" / "a"):
        records.note_run(out)
    records.note_card("0" * 64, card)
    moved = Records((tmp_path / "hub").rename(tmp_path / "moved"))
    assert moved.runs == [tmp_path / "moved" / "runs" / "a", tmp_path / "北京 b"]
    assert moved.cards == {"0" * 64: card}
