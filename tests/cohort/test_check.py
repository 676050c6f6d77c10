import json
import shutil

from PIL import Image, ImageDraw

from tests.readers.samples import append, table_site, voc, write_site
from thyrofed.spreadsheet import write_csv
from thyrofed.systems.llr_rf.schema import PAPER


def test_counts_duplicates_conflicts_and_exclusions(thyrofed, tmp_path):
    table_site(tmp_path / "data", exclude=["p5", "nobody"], state="../state")
    shutil.copy(tmp_path / "data/0.png", tmp_path / "data/copy.png")
    append(tmp_path / "data/cases.csv", "p0,copy.png,yes\np1,gone.png,1\np2,2.png,\n")
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "data").iterdir()}
    facts = json.loads(thyrofed("site", "check", tmp_path / "data/site.yaml", "--json").out)
    own = facts["ultrasound"]
    assert (own["cases"], own["patients"]) == (21, 19)
    assert own["labels"] == {"malignant": {"yes": 10, "no": 10, "unknown": 1}}
    assert sum(side["cases"] for side in own["splits"].values()) == 21
    assert [finding["case"] for finding in own["excluded"]] == ["5.png", "gone.png"]
    assert own["conflicts"] == [{"cases": ["0.png", "copy.png"], "columns": ["malignant"]}]
    assert [finding["case"] for finding in facts["warnings"]] == ["nobody"]
    page = (tmp_path / "state/check.html").read_text()
    assert (page.count("<img"), "No such file" in page) == (21 + 4, True)
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "data").iterdir()} == before


def test_marks_that_follow_the_label_are_pointed_out(thyrofed, tmp_path):
    table_site(tmp_path)
    for number in range(1, 20, 2):
        image = Image.open(tmp_path / f"{number}.png").convert("RGB")
        ImageDraw.Draw(image).line((80, 80, 120, 90), "yellow")
        image.save(tmp_path / f"{number}.png")
    assert "100% of the yes images and 0% of the no" in thyrofed("site", "check", tmp_path / "site.yaml").out


def test_users_text_stays_text(thyrofed, tmp_path):
    table_site(tmp_path, 2)
    append(tmp_path / "cases.csv", "x,<b id=x>[/bold]\x1b[2J.png,1\n")
    printed = thyrofed("site", "check", tmp_path / "site.yaml").out
    assert ("[/bold]" in printed, "\x1b" in printed) == (True, False)
    assert "&lt;b id=x&gt;" in (tmp_path / "site.state/check.html").read_text()


def test_a_site_with_nothing_usable_says_why_and_fails(thyrofed, tmp_path):
    table_site(tmp_path, 1)
    (tmp_path / "0.png").unlink()
    finished = thyrofed("site", "check", tmp_path / "site.yaml")
    assert (finished.status, "No such file" in finished.out) == (2, True)


def test_cases_that_a_study_cannot_use(thyrofed, tmp_path):
    table_site(tmp_path, 3)
    (tmp_path / "a.xml").write_text(voc((60, 60, 90, 90)))
    (tmp_path / "cases.csv").write_text(
        "patient,image,malignant,annotation\na,0.png,1,a.xml\nb,1.png,0,\nc,2.png,,a.xml\n"
    )
    (tmp_path / "study.yaml").write_text("options: {input: nodule}")
    arguments = ("site", "check", tmp_path / "site.yaml", "--study", tmp_path / "study.yaml", "--json")
    study = json.loads(thyrofed(*arguments).out)["ultrasound"]["study"]
    assert (study["usable"], [finding["case"] for finding in study["unusable"]]) == (1, ["1.png", "2.png"])
    (tmp_path / "study.yaml").write_text("target: malignent")
    assert "Did you mean 'malignant'" in thyrofed(*arguments).err


def test_an_unknown_category_warns_and_stops_a_study_that_needs_it(thyrofed, tmp_path):
    (tmp_path / "t.csv").write_text("patient,component,malignant\na,solid,1\nb,gooey,0\n")
    write_site(tmp_path, features={"table": "t.csv"})
    finished = thyrofed("site", "check", tmp_path / "site.yaml")
    assert (finished.status, "gooey" in finished.out) == (0, True)
    (tmp_path / "study.yaml").write_text("system: llr-rf\noptions: {features: {component: [solid, cystic]}}")
    finished = thyrofed("site", "check", tmp_path / "site.yaml", "--study", tmp_path / "study.yaml")
    assert (finished.status, "row 3" in finished.err, "gooey" in finished.err) == (2, True, True)


def test_an_unknown_category_is_an_error_in_a_table_with_the_papers_columns(thyrofed, tmp_path):
    row = {feature.name: next(iter(feature.categories)) for feature in PAPER if feature.categories}
    write_site(tmp_path, features={"table": "t.csv"})
    for margin, status in [(row["margin"], 0), ("gooey", 2)]:
        write_csv(tmp_path / "t.csv", [{"patient": "a", "malignant": 1, **row, "margin": margin}])
        finished = thyrofed("site", "check", tmp_path / "site.yaml")
        assert (finished.status, "gooey" in finished.err) == (status, bool(status))
