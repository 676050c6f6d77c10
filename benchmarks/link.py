"""Time exchanges through a real server and echoing site processes, on Linux.

PYTHONPATH=. python benchmarks/link.py [SITES]
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.consortium.lab import Lab, message, payload


def cpu_s(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def main(count):
    names = [f"site{number}" for number in range(count)]
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        server = lab.start_server()
        for name in names:
            lab.join(name)
        sites = [lab.start_site(name) for name in names]
        for site in sites:
            site.says("Connected")
        with lab.grid(*names) as grid:
            for size, rounds in ((100, 400), (45 * 10**6, 10)):
                data, seconds, memory = b"\0" + os.urandom(size - 1), [], []
                before = cpu_s(server), cpu_s(sites[0]), time.process_time()
                for _ in range(rounds):
                    began = time.perf_counter()
                    replies = grid.send_and_receive([message(data, node) for node in grid.nodes.values()])
                    seconds.append(time.perf_counter() - began)
                    assert [payload(reply) == data for reply in replies] == [True] * count
                    memory.append((server.memory_mb(), sites[0].memory_mb()))
                after = cpu_s(server), cpu_s(sites[0]), time.process_time()
                cpu_ms = [round(1000 * (b - a) / rounds) for a, b in zip(before, after, strict=True)]
                print(
                    f"{size} bytes each way, {count} sites: median {1000 * statistics.median(seconds):.0f} ms"
                )
                print(f"  CPU ms a round (server, one site, run): {cpu_ms}")
                print(f"  MB (server, one site) after round {rounds // 5}: {memory[rounds // 5 - 1]}")
                print(f"  after round {rounds}: {memory[-1]}")
                print(f"  peak: {server.memory_mb('VmHWM'), sites[0].memory_mb('VmHWM')}")
        before = cpu_s(server), cpu_s(sites[0])
        time.sleep(20)
        print(
            f"CPU s in 20 idle s (server, one site): {cpu_s(server) - before[0]:.2f}, "
            f"{cpu_s(sites[0]) - before[1]:.2f}"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
