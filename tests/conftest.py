import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from thyrofed.cli import main
from thyrofed.systems import SYSTEMS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # Pretrained weights stay where they are; only the sites' caches move.
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("THYROFED_TEST_DATA"):
        pytest.skip("THYROFED_TEST_DATA does not name a folder of real test data")
    return Path(os.environ["THYROFED_TEST_DATA"])


@dataclass
class Finished:
    status: int
    out: str
    err: str


@pytest.fixture
def thyrofed(capsys):
    """Runs the command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Finished(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def toy(monkeypatch):
    """Registers the system of tests/toy_system.py."""
    monkeypatch.setitem(SYSTEMS, "toy", "tests.toy_system:Toy")
