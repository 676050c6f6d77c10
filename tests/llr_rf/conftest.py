import pytest

from tests.llr_rf.bench import Bench, skewed_sites


@pytest.fixture(scope="package")
def bench():
    return Bench(skewed_sites(200, ("train",)))
