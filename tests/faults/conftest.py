import pytest

from tests.faults.namespaces import Network, Unavailable
from tests.faults.rig import HUB, Rig, forking


@pytest.fixture
def context():
    return forking("opacus.accountants", "pytest")


@pytest.fixture
def rig(tmp_path, context):
    with Rig(tmp_path, context) as made:
        yield made


@pytest.fixture
def network():
    try:
        made = Network([HUB, "a", "b", "outside"])
    except Unavailable as why:
        pytest.skip(str(why))
    with made:
        yield made


@pytest.fixture
def remote(tmp_path, context, network):
    """A rig whose parties each have their own network namespace."""
    with Rig(tmp_path, context, network.spaces) as made:
        yield made
