import pytest

from tests.llr_rf.bench import cases_of, system_with
from tests.plain_federation import PlainFederation
from thyrofed.errors import InputError
from thyrofed.systems.llr_rf.gaps import Gap, find_gaps
from thyrofed.systems.llr_rf.together import complete


def gaps(feature, patients_without=30):
    sites = {
        "a": cases_of([{"margin": "regular", "malignant": 0}] * 30),
        "b": cases_of([{"margin": "", "malignant": 0}] * patients_without),
    }
    system = system_with(features=[feature])
    return complete(PlainFederation(system, sites), find_gaps(system.options.features, "train"))


def test_a_column_that_nobody_has_is_an_error():
    with pytest.raises(InputError, match="No patient has a value under 'margn'"):
        gaps("margn")


def test_a_site_of_some_size_that_has_no_value_is_counted():
    assert gaps("margin", 10) == {"margin": Gap(0.25, 0)}
    assert gaps("margin") == {"margin": Gap(0.5, 1)}
