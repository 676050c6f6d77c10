from types import SimpleNamespace

import pytest

from tests.plain_federation import PlainFederation
from thyrofed.cases import Case
from thyrofed.systems.frozen_triage.report import _can_hide


@pytest.mark.parametrize(("common", "hidden"), [((5, 4), False), ((5, 5), True), ((9, 5, 0, 0), False)])
def test_common_subtypes_are_pooled_only_if_most_sites_have_enough_of_them(common, hidden):
    sites = {
        f"site{number}": [
            Case(f"{at}", f"p{at}", "test", {"malignant": True}, {"subtype": "PTC" if at < count else "TFCN"})
            for at in range(10)
        ]
        for number, count in enumerate(common)
    }
    assert _can_hide(PlainFederation(SimpleNamespace(usable=bool, annotated=bool), sites), "test") == hidden
