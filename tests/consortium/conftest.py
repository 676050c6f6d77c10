import os

import pytest

from tests.consortium.lab import Lab


@pytest.fixture(scope="module", autouse=True)
def _no_proxy():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            patch.delenv(name)
        yield


@pytest.fixture
def lab(tmp_path):
    """A new consortium, whose server has not been started."""
    with Lab(tmp_path) as made:
        yield made


@pytest.fixture(scope="session")
def hub(tmp_path_factory):
    """One running server for many tests. Each test uses site names of its own."""
    with Lab(tmp_path_factory.mktemp("hub")) as made:
        made.start_server()
        yield made
        assert "Traceback" not in made.server.output
