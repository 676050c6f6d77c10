import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.consortium.lab import PATIENCE_S, THYROFED, Lab
from tests.dashboard.browser import Browser
from tests.lab import write_site
from thyrofed_client.cohort import load_cohort
from thyrofed_client.link.membership import join
from thyrofed_client.site import load_site
from thyrofed_server.consortium.control import dashboard_link

# Lets the processes that the server starts know the toy system too.
REGISTER_TOY = 'from thyrofed.systems import SYSTEMS\nSYSTEMS["toy"] = "tests.toy_system:Toy"\n'


class Hub(Lab):
    def start_real_site(self, name, patients, policy):
        site_file = write_site(self.folder / "sites", name, patients, policy)
        site = load_site(site_file)
        load_cohort(site, "features")  # as `site check` does
        join(name, site.state, self.invite(name))
        return self.spawn(name, *THYROFED, "site", "start", site_file)

    @property
    def link(self):
        return dashboard_link(self.consortium)

    @contextmanager
    def visitor(self):
        base = self.link.partition("?")[0]
        headers = {"origin": base.rsplit("/", 2)[0]}
        with httpx.Client(base_url=base, headers=headers, timeout=PATIENCE_S, trust_env=False) as client:
            client.get(self.link)
            yield client


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("<b>dashboard")
    (folder / "sitecustomize.py").write_text(REGISTER_TOY)
    with pytest.MonkeyPatch.context() as patch, Hub(folder) as made:
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            patch.delenv(name)
        for path in (folder, Path(__file__).parents[2]):
            patch.setenv("PYTHONPATH", str(path), prepend=os.pathsep)
        made.start_server()
        yield made
        assert "Traceback" not in made.server.output


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    made = Browser(tmp_path_factory.mktemp("chromium"))
    yield made
    made.close()
