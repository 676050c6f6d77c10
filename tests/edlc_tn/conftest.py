import pytest

from tests.edlc_tn.bench import edlc_tn, outlined
from tests.plain_federation import PlainFederation
from tests.ptc_mas.bench import cases, sites


@pytest.fixture(scope="session")
def trained():
    """One study for all tests. Site a has outlines, b boxes, c labels alone, and d outlines alone."""
    training = {
        "rounds": 2,
        "epochs": 4,
        "segmenter": {"rounds": 3, "epochs": 3},
        "comparisons": {"rounds": 1},
    }
    system = edlc_tn({"comparisons": "test_nfnet", "combination": "vote"}, training)
    own = sites(24, 10, 12)
    unlabelled = cases(10, 80, labelled=False) + cases(6, 81, "test", labelled=False)
    own |= {"a": outlined(own["a"]), "c": cases(10, 70, annotated=False), "d": outlined(unlabelled)}
    fed = PlainFederation(system, own)
    return system, fed, system.run(fed)
