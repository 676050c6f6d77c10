import pytest

from tests.lab import write_site
from tests.plans.bench import Angled
from thyrofed.systems import SYSTEMS


@pytest.fixture(autouse=True)
def _angled(monkeypatch):
    monkeypatch.setitem(SYSTEMS, "angled", "tests.plans.bench:Angled")


@pytest.fixture
def sites(tmp_path):
    return [write_site(tmp_path / "sites", name) for name in "abc"]


@pytest.fixture
def simulate(thyrofed, tmp_path, sites):
    def run(text, *more, out="run", on=sites):
        (tmp_path / "study.yaml").write_text(f"system: angled\nmasking: false\n{text}")  # for speed
        return thyrofed("simulate", tmp_path / "study.yaml", *on, "--out", tmp_path / out, *more)

    return run


@pytest.fixture
def trained(monkeypatch):
    """The angle and the seed of each training that begins."""
    begun, run = [], Angled.run

    def counted(self, fed):
        begun.append((self.options.angle, self.study.seed))
        return run(self, fed)

    monkeypatch.setattr(Angled, "run", counted)
    return begun
