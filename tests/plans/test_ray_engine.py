import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.plans.bench import EVOLUTION, ROOT, install, results_in
from thyrofed.errors import InputError
from thyrofed.model import load_model
from thyrofed_sim.ray_engine import Cluster

# Ray probes cloud metadata addresses as it starts. So it gets a network of loopback alone, and a list of
# processes of its own, which all end with the first.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
ISOLATED += ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@pytest.fixture
def isolated(tmp_path):
    pytest.importorskip("ray")
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("Ray is only started in a network namespace, which needs Linux, `unshare` and `ip`")
    install(tmp_path / "packages", "bench", {"thyrofed.systems": {"angled": "tests.plans.bench:Angled"}})
    with tempfile.TemporaryDirectory() as home:  # short, since it will hold sockets
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = {key: value for key, value in os.environ.items() if not key.startswith("RAY_")} | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "PYTHONPATH": os.pathsep.join(
                [str(ROOT), str(tmp_path / "packages"), os.environ.get("PYTHONPATH", "")]
            ),
        }
        yield lambda *arguments, **more: subprocess.run(
            [*ISOLATED, sys.executable, *arguments],
            env=environment | more,
            capture_output=True,
            text=True,
            timeout=600,
        )


def test_two_nodes_give_the_results_of_one_process_though_a_worker_dies(isolated, simulate, tmp_path, sites):
    mark = tmp_path / "died"
    mark.touch()
    plan = f"seeds: 2\n{EVOLUTION}"
    assert simulate(f"{plan}\noptions: {{dies_once: {mark}}}").status == 0
    mark.unlink()
    command = ["simulate", *map(str, [tmp_path / "study.yaml", *sites]), "--out"]
    commands = [
        [*command, str(tmp_path / "ray")],
        [*command, str(tmp_path / "single"), "--set", "sweep=", "--set", "seeds="],
        [*command, str(tmp_path / "greedy"), "--cpus-per-run", "2"],
    ]
    ended = isolated("-m", "tests.plans.isolated_ray", json.dumps(commands))
    assert re.findall(r"status (\d)", ended.stdout) == ["0", "0", "2"], ended.stderr
    assert ("room for 2 runs" in ended.stderr, "No node" in ended.stderr, mark.exists()) == (True, True, True)
    here, there = (results_in(tmp_path / out) | {"seconds": 0} for out in ("run", "ray"))
    assert here == there
    for run in here["runs"]:
        assert len({load_model(tmp_path / out / run["folder"])[0].digest for out in ("run", "ray")}) == 1
    assert results_in(tmp_path / "single")["evaluations"]


WITHOUT_A_CLUSTER = """
import os, socket, sys
from thyrofed.cli import main
closed = socket.socket()
closed.bind(("127.0.0.1", 0))
dead = f"127.0.0.1:{closed.getsockname()[1]}"
for address, variable in [(dead, ""), ("local", ""), ("auto", "local"), ("auto", "")]:
    os.environ["RAY_ADDRESS"] = variable
    try:
        main([*sys.argv[1:], "--engine", "ray", "--address", address])
    except SystemExit as stop:
        print("status", stop.code)
"""


def test_no_cluster_is_ever_started(isolated, tmp_path, sites):
    (tmp_path / "study.yaml").write_text("system: angled\nseeds: 2")
    ended = isolated(
        "-c", WITHOUT_A_CLUSTER, "simulate", tmp_path / "study.yaml", *sites, "--out", tmp_path / "run"
    )
    assert re.findall(r"status (\d)", ended.stdout) == ["1", "2", "2", "1"], ended.stderr
    assert ("Traceback" in ended.stderr, (tmp_path / "run").exists()) == (False, False)


def test_a_run_gets_a_gpu_and_its_share_of_the_cores():
    sizes = [{"CPU": 4}, {"CPU": 32, "GPU": 4}, {"CPU": 16, "GPU": 1}]
    nodes = [{"Alive": True, "Resources": size} for size in sizes]
    nodes.append({"Alive": False, "Resources": sizes[1]})
    assert Cluster()._shares(nodes) == (8, 1, 5)
    assert Cluster(gpus_per_run=0.5)._shares(nodes) == (4, 0.5, 10)
    assert Cluster(gpus_per_run=0, cpus_per_run=8)._shares(nodes) == (8, 0, 6)
    with pytest.raises(InputError, match="No node"):
        Cluster(gpus_per_run=1)._shares(nodes[:1])


def test_an_address_without_the_engine_is_refused(simulate):
    assert "go with --engine ray" in simulate("", "--address", "auto").err
