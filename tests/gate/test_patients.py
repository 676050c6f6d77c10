import shutil
from typing import get_args

import numpy as np
from PIL import Image

from tests.lab import Lab
from thyrofed.protocol import Contribution, Reply
from thyrofed.spreadsheet import write_csv
from thyrofed.study import Study
from thyrofed.systems import system_for
from thyrofed.wire import unpack

OPTIONS = {"network": "test_resnet", "pretrained": False, "input": "image", "size": 32}


def draw(path, seed):
    Image.fromarray(np.random.default_rng(seed).integers(40, 200, (96, 96), dtype=np.uint8)).save(path)


def image_site(folder, name):
    (folder / name).mkdir()
    rows = []
    for number in range(30):
        draw(folder / name / f"{number}.png", [ord(name), number])
        split = ("train", "validation", "test")[number % 3]
        rows.append({"patient": number, "image": f"{number}.png", "malignant": number % 2, "split": split})
    write_csv(folder / name / "cases.csv", rows)
    (folder / f"{name}.yaml").write_text(
        f"ultrasound: {{table: {name}/cases.csv}}\npolicy: {{auto_approve: yes}}"
    )
    return folder / f"{name}.yaml"


def test_a_protected_patients_pixels_change_nothing_in_a_later_external_validation(tmp_path):
    lab = Lab([image_site(tmp_path, name) for name in "abc"])

    def conduct(out, **keys):
        study = system_for(Study(name="s", options=OPTIONS, training={"rounds": 1}, **keys)).study
        lab.received.clear()
        lab.conduct(study, tmp_path / out)
        replies = [unpack(reply, get_args(Reply)) for name, reply in lab.received if name == "a"]
        return [reply.words[0].array.tolist() for reply in replies if isinstance(reply, Contribution)]

    conduct("private", sites="a", privacy={"epsilon": 8})
    released = conduct("before", held_out="a")
    assert released
    draw(tmp_path / "a" / "0.png", 1)
    shutil.copy(tmp_path / "a" / "2.png", tmp_path / "a" / "3.png")  # now a copy of a test patient's frame
    (tmp_path / "a" / "6.png").write_bytes(b"damaged")
    assert conduct("after", held_out="a") == released
    draw(tmp_path / "a" / "5.png", 2)  # a test patient
    assert conduct("control", held_out="a") != released
