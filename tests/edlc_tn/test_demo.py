import json

from thyrofed_sim.phantoms.edlc_tn import write_demo

PRIVATE = """\
name: private
system: edlc-tn
options: {pretrained: false, members: [in-mask], segmenter: {network: test_resnet, size: 64}}
training: {rounds: 1, steps: 1, segmenter: {rounds: 1, steps: 1}}
privacy: {epsilon: 8}
held_out: riverside
"""


def test_the_demos_sites_run_a_private_study_through_their_gates(thyrofed, tmp_path):
    write_demo(tmp_path, share=0.3)
    (tmp_path / "study.yaml").write_text(PRIVATE)
    finished = thyrofed(
        "simulate", tmp_path / "study.yaml", *tmp_path.glob("sites/*.yaml"), "--out", tmp_path / "run"
    )
    assert finished.status == 0, finished.err
    results = json.loads((tmp_path / "run" / "results.json").read_bytes())
    tables = {section["title"]: section["rows"] for section in results["sections"]}
    assert [row[:2] for row in tables["Segmentation: test patients"]] == [
        ["lakeside", "outlines"],
        ["harbor", "boxes"],
    ]
    assert {row[0] for row in tables["Readers and the model: test patients"]} == {"harbor"}
    assert len(tables["Agreement between readers: held out"]) == 3 + 1
    assert [(row["stage"], row["loss"]) for row in results["rounds"]] == [
        ("segmenter", None),
        ("in-mask", None),
    ]
