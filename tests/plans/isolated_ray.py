"""Runs thyrofed commands beside a Ray cluster of its own. For test_ray_engine.py, which isolates it."""

import json
import socket
import sys

if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []

    from ray.cluster_utils import Cluster

    from thyrofed.cli import main

    cluster = Cluster()
    try:
        for _ in range(2):  # nodes, each with a GPU that exists in Ray's books alone
            cluster.add_node(num_cpus=1, num_gpus=1, object_store_memory=80 * 2**20, include_dashboard=False)
        for command in json.loads(sys.argv[1]):
            try:
                main([*command, "--engine", "ray", "--address", cluster.address])
            except SystemExit as stop:
                print(f"status {stop.code}", flush=True)
    finally:
        cluster.shutdown()
