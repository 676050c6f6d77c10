import pytest

from tests.strategies.network_system import Network
from thyrofed.systems import SYSTEMS


@pytest.fixture(autouse=True)
def _network_system(monkeypatch):
    monkeypatch.setitem(SYSTEMS, "network", "tests.strategies.network_system:Network")
    monkeypatch.setattr(Network, "validated", [])
    monkeypatch.setattr(Network, "scored", {})
