"""What every row is given: a scratch folder, the data, the peers, and the way to report a figure."""

import json
import os
import statistics
import sys
import time
import traceback
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from benchmarks.table import results
from benchmarks.table.isolation import run_isolated
from benchmarks.table.sampling import sampled

ROOT = Path(__file__).parents[2]
PEERS = ROOT / "benchmarks" / "peers"
# The peers' outward defaults, turned off. `loopback/sitecustomize.py` does it for those without a setting.
SWITCHES = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "HF_HUB_OFFLINE": "1",
}


@dataclass
class Bench:
    work: Path
    data: Path | None
    peers: Path
    quick: bool
    profile: bool
    failed: bool = False

    @property
    def is_recorded(self):
        return not (self.quick or self.profile)

    def public(self, name):
        if self.data is None or not (self.data / name).exists():
            sys.exit(f"This row needs {name} in the folder of public data: make bench DATA=FOLDER")
        return (self.data / name).resolve()

    def report(self, *arguments, **keywords):
        entry = results.entry(*arguments, **keywords)
        print(results.line_of(entry))
        if self.is_recorded:
            results.add(entry)

    def watching(self, title):
        return sampled(title) if self.profile else nullcontext()

    def thyrofed(self):
        """The command, which also knows the system that does not train."""
        return [sys.executable, "-m", "benchmarks.table.launch", *["--profile"] * self.profile]

    @contextmanager
    def trying(self, peer_name):
        """One peer's failure leaves the others to be measured."""
        try:
            yield
        except Exception:
            self.failed = True
            print(f"{peer_name} failed.\n{traceback.format_exc(-3)}")

    def run_peer(self, script, job, limit_s=300, **environment):
        """What it cost, what it noted, and its folder."""
        folder = self.work / f"peer{len(list(self.work.glob('peer*')))}"
        folder.mkdir()
        (folder / "job.json").write_text(json.dumps(job, default=str))
        (folder / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray probes cloud metadata addresses
        environment = SWITCHES | {
            "BENCHMARK_JOB": folder,
            "HOME": folder,
            "HF_HOME": weights_home(),
            "FLWR_HOME": folder / "flower",
            "RAY_TMPDIR": folder,
            "NVFLARE_POC_WORKSPACE": folder / "poc",
            "PATH": f"{self.peers / 'bin'}:{os.environ['PATH']}",
            "PYTHONPATH": f"{PEERS / 'loopback'}:{PEERS}:{ROOT / 'shared'}",
            "PYTHONDONTWRITEBYTECODE": "",
            **environment,
        }
        cost = run_isolated([self.peers / "bin" / "python", PEERS / script], folder, environment, limit_s)
        if not (folder / "notes.jsonl").exists():
            raise RuntimeError(f"{script} measured nothing.\n{cost.output[-3000:]}")
        return cost, [json.loads(line) for line in (folder / "notes.jsonl").read_text().splitlines()], folder


def weights_home():
    from huggingface_hub.constants import HF_HOME

    return HF_HOME


def seconds_of(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def typical(seconds):
    """The median of all but the first, which warms up."""
    return statistics.median(seconds[1:])
