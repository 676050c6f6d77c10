import json
import subprocess
import sys

import pytest

from benchmarks.table import results
from benchmarks.table.bench import PEERS
from benchmarks.table.isolation import UNSHARE, run_isolated


def test_the_page_shows_what_results_json_holds():
    entries = json.loads(results.RESULTS.read_text()) if results.RESULTS.exists() else []
    assert results.table_of(entries) in results.PAGE.read_text()


def test_a_row_replaces_its_own_figures_and_no_others(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "RESULTS", tmp_path / "results.json")
    monkeypatch.setattr(results, "PAGE", tmp_path / "page.md")
    results.PAGE.write_text("Before\n<!-- table -->\n<!-- /table -->\nAfter\n")
    results.add(results.entry("slide", 1, 9, "MONAI", "seconds"))
    results.add(results.entry("loop", 40, 50, "bare", "images a second", more_is_better=True))
    results.forget(["slide"])
    assert "| `slide` | not measured |" in results.PAGE.read_text()
    results.add(results.entry("slide", 2, 5, "MONAI", "seconds"))
    loop, slide = json.loads(results.RESULTS.read_text())
    assert slide == {
        "name": "slide",
        "ours": 2,
        "peer": 5,
        "peer_name": "MONAI",
        "unit": "seconds",
        "ratio": 2.5,
    }
    assert loop["ratio"] == 0.8
    page = results.PAGE.read_text()
    assert all(part in page for part in ("Before\n", "0.80 | 0.9: **missed**", "2.50 | 2: met", "\nAfter\n"))


def test_a_peer_has_loopback_alone_and_listens_only_there(tmp_path):
    if sys.platform != "linux" or subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("this system gives no namespaces")
    probe = "import socket; print(socket.if_nameindex(), socket.create_server(('', 0)).getsockname()[0])"
    cost = run_isolated([sys.executable, "-c", probe], tmp_path, {"PYTHONPATH": PEERS / "loopback"}, 60)
    assert cost.output == "[(1, 'lo')] 127.0.0.1\n"
    with pytest.raises(RuntimeError, match="status 3"):
        run_isolated(["sh", "-c", "exit 3"], tmp_path, {}, 60)
