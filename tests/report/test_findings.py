import pytest

from tests.report.sample_results import sample
from thyrofed_server.report.findings import alarms, headline
from thyrofed_server.report.trials import trials


def said(what, results):
    return " ".join(what(results, trials(results)))


def test_the_headline_leads_with_the_held_out_site():
    results = sample(held_out=["oslo"])
    external = next(row for row in results.evaluations if row.cohort == "external")
    first = headline(results, trials(results))[0]
    assert first.startswith("At oslo")
    assert f"{external.auc:.3f} (95% CI {external.auc_ci[0]:.3f} to {external.auc_ci[1]:.3f})" in first
    assert f"{external.cases} images of 120 patients" in first
    assert said(alarms, results) == ""


def test_rotations_give_a_range_and_no_average():
    results = sample(held_out=["bogota", "lagos", "oslo"], how={"lagos": {"prevalence": 1}})
    auc = {row.site: row.auc for row in reversed(results.evaluations) if row.arm == "federated"}
    assert f"from {auc['oslo']:.3f} at oslo to {auc['bogota']:.3f} at bogota" in said(headline, results)
    assert "undefined at lagos" in said(headline, results)


def test_without_a_held_out_site_the_headline_says_so():
    assert "No site was held out" in said(headline, sample())


@pytest.mark.parametrize(
    ("arguments", "alarm"),
    [
        (
            {"how": {"lagos": {"shift": 9}}},
            "test patients of lagos, the model calls all or nearly all images pos",
        ),
        ({"threshold": 0.999}, "all sites together, the model calls all or nearly all images negative"),
        ({"threshold": 0.5}, "The threshold is the default"),
        ({"how": {"oslo": {"patients": 4}}}, "No figures from oslo"),
        ({"how": {"bogota": {"separations": (0.5, 3, 1)}}}, "At bogota, the site's own model beat"),
        ({"sites": ["a"], "how": {"a": {"separations": (0, 0, 0)}}}, "not shown to beat chance"),
        ({"sites": ["a", "b"], "how": {"a": {"patients": 8}, "b": {"patients": 8}}}, "is coarse"),
        ({"notes": ["Lagos was late."]}, "Lagos was late."),
    ],
)
def test_alarms(arguments, alarm):
    assert alarm in said(alarms, sample(**arguments))


def test_a_score_that_recognises_the_hospital_raises_an_alarm():
    blind = {"separations": (0, 0, 0), "scale": 0.1}
    how = {"a": blind | {"prevalence": 0.1, "shift": -2}, "b": blind | {"prevalence": 0.9, "shift": 2}}
    assert "recognising the hospital" in said(alarms, sample(["a", "b"], how=how))


def test_a_threshold_that_the_method_fixes_is_no_fallback():
    assert said(alarms, sample(threshold=0.5, threshold_rule="The method fixes the threshold.")) == ""
