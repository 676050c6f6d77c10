import pytest

from tests.plain_federation import PlainFederation
from tests.ptc_mas.bench import cases, ptc_mas, sites


@pytest.fixture(scope="session")
def trained():
    """One study for all tests. Site c has labels alone, and d boxes alone."""
    training = {"rounds": 2, "epochs": 3, "detector": {"rounds": 3, "epochs": 3, "batch_size": 6}}
    system = ptc_mas({"compare_crops": "II"}, training)
    own = sites(30, 10, 20) | {"c": cases(10, 70, annotated=False), "d": cases(10, 80, labelled=False)}
    fed = PlainFederation(system, own)
    return system, fed, system.run(fed)
