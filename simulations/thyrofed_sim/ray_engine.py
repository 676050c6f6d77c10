"""Runs spread over a Ray cluster that is already running. Nothing here ever starts one."""

import logging
import os
import socket
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from thyrofed import __version__
from thyrofed.errors import InputError, ThyrofedError
from thyrofed_client.site import Site
from thyrofed_sim.engine import Engine, Task, Worker
from thyrofed_sim.simulation import Simulator

CONNECT_S = 5
RESTARTS = 2  # of a worker whose process or node has died; its run goes on from the journal
REMINDER_S = 30


@dataclass(frozen=True)
class Cluster:
    address: str | None = None
    gpus_per_run: float | None = None  # by default one, if the cluster has any
    cpus_per_run: int | None = None  # by default each GPU's share of the cores, or one

    @contextmanager
    def engine(self, sites: Mapping[str, Site]) -> Iterator[Engine]:
        if not find_spec("ray"):
            raise InputError("--engine ray needs Ray. Install it with: pip install ray")
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        import ray

        ours = not ray.is_initialized()  # a notebook may have connected by itself
        if ours:
            address = self._reachable_address()
            try:
                ray.init(address=address, logging_level=logging.ERROR)
            except (ConnectionError, RuntimeError) as error:
                raise ThyrofedError(f"No Ray cluster could be joined at '{address}'. {error}") from None
        pool = None
        try:
            pool = _Pool(sites, *self._shares(ray.nodes()))  # type: ignore[no-untyped-call]
            yield pool.run_all
        finally:
            if pool:
                pool.close()
            if ours:
                ray.shutdown()

    def _reachable_address(self) -> str:
        """Given `local` or nothing, Ray would start a cluster. Given a dead address, it tries for minutes."""
        address = self.address if self.address not in (None, "auto") else os.environ.get("RAY_ADDRESS")
        if not address or address == "auto":
            return "auto"
        try:
            parts = urlsplit(f"//{address}")
            if not (parts.hostname and parts.port) or parts.netloc != address:
                raise ValueError
            socket.create_connection((parts.hostname, parts.port), CONNECT_S).close()
        except ValueError:
            raise InputError(
                f"'{address}' is not the HOST:PORT of a running Ray cluster, as `ray start --head` prints it."
            ) from None
        except OSError as error:
            raise ThyrofedError(f"No Ray cluster answers at {address}: {error}.") from None
        return address

    def _shares(self, nodes: Sequence[Mapping[str, Any]]) -> tuple[int, float, int]:
        """A run's cores and GPUs, and how many runs the cluster has room for."""
        sizes = [(n["Resources"].get("CPU", 0), n["Resources"].get("GPU", 0)) for n in nodes if n["Alive"]]
        gpus = float(any(gpu for _, gpu in sizes)) if self.gpus_per_run is None else self.gpus_per_run
        if not (0 <= gpus <= 1):
            raise InputError("--gpus-per-run takes 0, 1 or a share between them: a run uses one GPU at most.")
        fair = min((cpu / gpu * gpus for cpu, gpu in sizes if gpu), default=0)
        cpus = self.cpus_per_run or max(int(fair), 1)
        room = sum(int(min(cpu // cpus, gpu * int(1 / gpus + 1e-9) if gpus else cpu)) for cpu, gpu in sizes)
        if not room:
            raise InputError(
                f"No node of the Ray cluster has {cpus} CPUs and {gpus:g} GPUs for a run. "
                "Lower --cpus-per-run or --gpus-per-run."
            )
        return cpus, gpus, room


def cluster_for(
    engine: str, address: str | None, gpus_per_run: float | None, cpus_per_run: int | None
) -> Cluster | None:
    """None for the engine `process`."""
    cluster = Cluster(address, gpus_per_run, cpus_per_run)
    if engine not in ("process", "ray"):
        raise InputError(f"There is no engine '{engine}'. Choose from: process, ray.")
    if engine == "process" and cluster != Cluster():
        raise InputError("--address, --gpus-per-run and --cpus-per-run go with --engine ray.")
    return cluster if engine == "ray" else None


class _Remote:
    """Lives on a node for the whole plan, and so keeps its cohorts and features from run to run."""

    def __init__(self, sites: Mapping[str, Site]) -> None:
        self._sites, self._worker = sites, Worker(Simulator(sites))

    def ready(self) -> None:
        """Returns once Ray has found room for this worker."""

    def run(self, task: Task, version: str) -> ThyrofedError | None:
        node = socket.gethostname()
        if version != __version__:
            raise ThyrofedError(f"The node {node} has thyrofed {__version__}, and this machine {version}.")
        for folder in (task.out, *(self._sites[name].state for name in task.inputs)):
            if not folder.is_dir():
                raise ThyrofedError(
                    f"The node {node} does not see {folder}. The run's folder, and the sites' data and state "
                    "folders, must be on shared storage under the same paths."
                )
        return self._worker.run(task)


class _Pool:
    def __init__(self, sites: Mapping[str, Site], cpus: int, gpus: float, room: int) -> None:
        import ray

        options = {"num_cpus": cpus, "num_gpus": gpus, "max_restarts": RESTARTS, "max_task_retries": RESTARTS}
        self._kind: Any = ray.remote(_Remote).options(**options)
        self._sites, self._room = sites, room
        self._workers: list[Any] = []
        print(
            f"Ray has room for {room} runs at once, with {cpus} CPUs and {gpus:g} GPUs each.", file=sys.stderr
        )

    def run_all(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, ThyrofedError | None]]:
        import ray

        while len(self._workers) < min(self._room, len(tasks)):
            self._workers.append(self._kind.remote(self._sites))
        # Only a worker that has started gets a task: on a busy cluster the others may never start.
        busy: dict[Any, tuple[Any, Task | None]] = {w.ready.remote(): (w, None) for w in self._workers}
        waiting = deque(tasks)
        while (running := any(task for _, task in busy.values())) or waiting:
            done, _ = ray.wait(list(busy), timeout=REMINDER_S)
            if not (done or running):
                print("Waiting for room on the Ray cluster.", file=sys.stderr)
            for answer in done:
                worker, task = busy.pop(answer)
                failure = _outcome(answer)
                if waiting:
                    following = waiting.popleft()
                    following.out.mkdir(parents=True, exist_ok=True)
                    busy[worker.run.remote(following, __version__)] = worker, following
                if task:
                    yield task, failure

    def close(self) -> None:
        import ray

        for worker in self._workers:
            ray.kill(worker)


def _outcome(answer: Any) -> ThyrofedError | None:
    import ray

    try:
        failure: ThyrofedError | None = ray.get(answer)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None)
        if isinstance(cause, ThyrofedError | OSError):
            raise cause from None
        raise ThyrofedError(f"A Ray worker failed. The same command goes on from here.\n{error}") from None
    return failure
