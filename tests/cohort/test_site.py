from pathlib import Path

import pytest

from thyrofed.errors import InputError
from thyrofed_client.site import load_site


def test_defaults_and_relative_paths(tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "007.yaml").write_text(
            "features: {table: data\\t.csv, columns: {Patient: ' ID '}}\npolicy:\n"
        )
    site, other = load_site(tmp_path / "a/007.yaml"), load_site(tmp_path / "b/007.yaml")
    assert (site.name, site.state, site.modalities) == ("007", tmp_path / "a/007.state", ("features",))
    assert (site.features.table, site.features.columns) == (tmp_path / "a/data/t.csv", {"patient": "id"})
    assert (site.policy.min_patients, site.policy.auto_approve, site.synthetic) == (5, False, False)
    assert site.cache != other.cache


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ultrasond: {table: a.csv}", "Did you mean 'ultrasound'"),
        ("ultrasound: {tabel: a.csv}", "Did you mean 'table'"),
        ("ultrasound: {label: lnm}", "`table`, `folder` or both"),
        ("ultrasound: {folder: a, pattern: '{id}.jpg'}", "{patient} or {accession}"),
        ("features: {table: a.csv, encoding: klingon}", "not an encoding"),
        ("features: {table: a.csv}\npolicy: {min_patients: 0}", "policy.min_patients"),
        ("name: a", "name the site's data"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "site.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_site(tmp_path / "site.yaml")


def test_the_examples_load():
    sites = [load_site(path) for path in (Path(__file__).parents[2] / "site_configs").glob("*.yaml")]
    assert {modality for site in sites for modality in site.modalities} >= {"ultrasound", "ct", "features"}
