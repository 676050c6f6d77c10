from html.parser import HTMLParser

import pytest

from tests.report.sample_results import sample
from thyrofed.sections import Section
from thyrofed_server.report.page import render_page
from thyrofed_server.results import PrivacyRecord

HOSTILE = '"></title></pre><script src=//x>&amp;'


class Page(HTMLParser):
    def __init__(self, results):
        super().__init__()
        self.elements, self.pieces = [], []
        self.feed(render_page(results))
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.lasttag != "style":
            self.pieces.append(data)


@pytest.mark.parametrize(
    "arguments",
    [
        {"sites": ["only"]},
        {"sites": [f"site-{number}" for number in range(12)], "how": {"site-3": {"patients": 6}}},
        {"held_out": ["bogota", "lagos", "oslo"], "how": {"lagos": {"prevalence": 0}}},
        {"held_out": ["oslo"], "how": {"oslo": {"patients": 2}, "lagos": {"prevalence": 1}}, "rounds": []},
        {"sites": ["a", "b"], "how": {"a": {"patients": 2}, "b": {"patients": 2}}},
    ],
    ids=["one site", "many", "rotations", "undefined", "nobody answers"],
)
def test_every_site_and_its_auc_is_shown(arguments):
    results = sample(**arguments)
    page = Page(results)
    for row in results.evaluations:
        if row.arm == "federated" and row.site != "all":
            auc = "undefined" if row.auc is None else f"{row.auc:.3f}"
            assert f"{row.site} {row.patients} {row.cases} {row.positives} " in page.text
            assert f" {row.cases} {row.positives} {auc}" in page.text
    assert all(site.name in page.text for site in results.sites)
    assert not {"None", "nan"} & set(page.text.replace("None could", "").split())


def test_names_stay_text_and_nothing_is_fetched():
    section = Section(title=HOSTILE, text=HOSTILE, columns=(HOSTILE, "x"), rows=((HOSTILE, -2.0),), bars="x")
    study = {"target": HOSTILE}
    page = Page(
        sample([HOSTILE, "b", "c"], ["c"], study=study, unit=HOSTILE, notes=[HOSTILE], sections=[section])
    )
    assert f"Predicting “{HOSTILE}”" in page.text
    for tag, attributes in page.elements:
        assert tag not in ("script", "link", "img")
        assert "src" not in attributes
        assert attributes.get("href", "#").startswith("#")


def test_rounds_show_who_took_part():
    assert "bogota 8 of 8 lagos 6 of 8 oslo 8 of 8" in Page(sample()).text


def test_synthetic_data_is_labelled_and_real_data_is_not():
    assert "Synthetic data" in Page(sample()).text
    assert "Synthetic" not in Page(sample(synthetic=False)).text


def test_privacy_says_what_holds_and_for_whom():
    spent = PrivacyRecord(
        site="lagos",
        epsilon=7.991,
        epsilon_total=11.5,
        delta=1e-5,
        covered_patients=400,
        uncovered_patients=170,
    )
    private = Page(sample(study={"privacy": {"epsilon": 8}}, privacy=[spent])).text
    assert "lagos 8.00 11.50 1e-05 400 170" in private
    assert "not cover validation patients, test patients or held-out sites" in private
    assert "Masking was on" in private
    plain = Page(sample(study={"masking": False})).text
    assert "Masking was off" in plain
    assert "Differential privacy was off" in plain
    assert "Masking had no effect" in Page(sample(["a", "b"], ["b"])).text


def test_learning_curves_include_the_sites_that_trained_alone():
    assert "Each site alone" in Page(sample(held_out=["oslo"])).text


def test_a_systems_table_aligns_its_numbers_and_loses_no_small_one():
    rows = (("a", 75.0, 0.5), ("b", 8.26, 0.00002), ("c", None, 12000))
    section = Section(title="Own", columns=("name", "rate", "p"), rows=rows, bars="rate")
    page = Page(sample(sections=[section]))
    assert "a 75.0 0.500 b 8.3 2e-05 c undefined 12,000" in page.text
    widths = [attributes["style"] for _, attributes in page.elements if attributes.get("class") == "bar"]
    assert widths == ["width: 100.0%", "width: 11.0%", "width: 0.0%"]
