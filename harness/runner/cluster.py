"""Workers on Ray. No other module imports it."""

import asyncio
import logging
import os
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import harness
from harness.errors import InputError, describe
from harness.runner.depot import Depot, RemoteDepot, prune_node_cache
from harness.runner.memo import key_of
from harness.runner.workers import Need, Result, WorkerLostError, can_run
from harness.store.artifacts import Artifacts
from harness.store.provenance import Machine, library_versions, this_machine

ATTEMPTS = 3

_NO_TELEMETRY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_SWITCHES = {
    **_NO_TELEMETRY,
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Or `uv run` makes Ray upload the current folder.
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # Leaves GPUs visible to a provider that wants them.
}
_MOST_TEMP_PATH_BYTES = 39  # Ray's sockets lie below it, and their paths are limited.
_WATCH_SECONDS = 2
_PROBE_SECONDS = 120
_NODE_ID = "ray.io/node-id"
# These decide a variant's bytes, its check or its time.
_MUST_MATCH = ("numpy", "onnx", "onnx-ir", "onnxruntime", "onnxscript")


@dataclass(frozen=True)
class _Node:
    id: str
    cpus: float
    memory_bytes: float
    machine: Machine


def keep_on_loopback() -> None:
    """Make any Ray that this process starts listen on loopback alone and contact nothing outside."""
    os.environ.update(
        _SWITCHES,
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # On Linux too, this is what selects loopback.
        RAY_AUTH_MODE="token",
    )
    # Given here, it is never written to the user's home.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    os.environ.pop("RAY_REDIS_ADDRESS", None)
    import ray
    from ray._private import ray_constants
    from ray._private.node import Node

    if (
        ray_constants.ENABLE_RAY_CLUSTER
        or ray.util.get_node_ip_address() != "127.0.0.1"
        or not hasattr(Node, "start_api_server")
    ):
        raise InputError("cannot keep Ray on loopback: it was imported earlier, or is another version")
    # The API server probes cloud metadata addresses even with the dashboard and usage statistics off.
    # The two monitors only serve autoscaling and log forwarding, and take a second to stop.
    for starter in ("start_api_server", "start_monitor", "start_log_monitor"):
        setattr(Node, starter, lambda *_, **__: None)


@contextmanager
def ray_workers(
    depot: Depot, address: str | None, user_files: Callable[[], str | None]
) -> Iterator["RayWorkers"]:
    """Join the cluster at `address`, or else start Ray here once a task needs it."""
    with ExitStack() as stack:
        workers = RayWorkers(depot, stack)
        if address:
            workers.join(address, user_files())
        yield workers


class RayWorkers:
    def __init__(self, depot: Depot, stack: ExitStack) -> None:
        self._depot, self._stack = depot, stack
        self._nodes: list[_Node] | None = None
        self._remote_tasks: dict[Callable[..., Any], Any] = {}

    @property
    def machines(self) -> list[Machine]:
        return [this_machine()] if self._nodes is None else [node.machine for node in self._nodes]

    def join(self, address: str, user_files: str | None) -> None:
        if "://" in address:
            raise InputError(f"--address {address}: give host:port or auto, on a node of the cluster")
        os.environ.update(_SWITCHES)
        import ray

        environment = {"py_modules": [str(Path(harness.__file__).parent)], "env_vars": _SWITCHES}
        try:
            self._init(address=address, runtime_env=environment)
        except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise InputError(f"cannot join the Ray cluster at {address}: {describe(error)}") from error
        here = {_NODE_ID: ray.get_runtime_context().get_node_id()}
        store: Any = ray.remote(Artifacts).options(num_cpus=0, max_restarts=ATTEMPTS, label_selector=here)
        ask_driver = partial(_ask_actor, store.remote(self._depot.results))
        self._depot = RemoteDepot(self._depot.results, self._depot.zoo_folder, ask_driver, user_files)
        self._use(
            [_probed(node) for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
        )

    def start(self) -> None:
        """Start Ray here, unless it already runs or a cluster was joined."""
        if self._nodes is not None:
            return
        keep_on_loopback()
        import ray

        is_short = len(os.fsencode(tempfile.gettempdir())) + len("/ray12345678") <= _MOST_TEMP_PATH_BYTES
        folder = tempfile.mkdtemp(prefix="ray", dir=None if is_short else "/tmp")
        self._stack.callback(shutil.rmtree, folder, ignore_errors=True)
        self._init(
            address="local",
            include_dashboard=False,
            num_cpus=this_machine().cores,
            num_gpus=0,
            object_store_memory=100 * 2**20,
            _temp_dir=folder,
            _system_config={"worker_niceness": 0},
        )
        self._use([_node(node, this_machine()) for node in ray.nodes()])

    def _init(self, **options: Any) -> None:
        import ray

        if ray.is_initialized():
            raise InputError("this process is already connected to Ray; call ray.shutdown() first")
        self._stack.callback(ray.shutdown, wait_for_processes=True)
        on_terminate = signal.getsignal(signal.SIGTERM)
        ray.init(log_to_driver=False, logging_level=logging.ERROR, **options)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray has replaced it.

    def _use(self, nodes: list[_Node]) -> None:
        self._nodes = nodes
        # Enough to keep every core fed, and few enough that the driver's memory stays flat.
        self._slots = asyncio.Semaphore(2 * int(sum(node.cpus for node in nodes)))

    async def call(self, need: Need, task: Callable[..., Result], *arguments: Any) -> Result:
        """A task returns its model's faults, so an error here is the worker's, and worth another try."""
        self.start()
        import ray

        if task not in self._remote_tasks:
            # Ray's own retries are without limit after an out-of-memory kill.
            self._remote_tasks[task] = ray.remote(max_retries=0)(task)
        async with self._slots:
            for _ in range(ATTEMPTS):
                nodes = self._eligible(need)
                reference = (
                    self._remote_tasks[task].options(**_request(need, nodes)).remote(self._depot, *arguments)
                )
                try:
                    result: Result = await self._watched(reference, nodes)
                    return result
                except ray.exceptions.RayTaskError as error:
                    if not isinstance(error.cause, ConnectionError | ray.exceptions.RayError):
                        raise error.cause from None
                    last = type(error.cause).__name__
                except ray.exceptions.RayError as error:
                    last = type(error).__name__
                self._forget_dead_nodes()
        raise WorkerLostError(f"its Ray worker was lost {ATTEMPTS} times ({last})")

    async def _watched(self, reference: Any, nodes: list[_Node]) -> Any:
        """Ray would wait for ever on a task whose nodes have all gone."""
        import ray

        future = asyncio.ensure_future(reference)
        try:
            while not (await asyncio.wait([future], timeout=_WATCH_SECONDS))[0]:
                if not set(nodes) & set(self._forget_dead_nodes()):
                    ray.cancel(reference, force=True)
                    raise ray.exceptions.NodeDiedError("every node that could run the task has gone")
            return future.result()
        finally:
            future.cancel()

    def _forget_dead_nodes(self) -> list[_Node]:
        import ray

        alive = {node["NodeID"] for node in ray.nodes() if node["Alive"]}
        self._nodes = [node for node in self._nodes or () if node.id in alive]
        return self._nodes

    def _eligible(self, need: Need) -> list[_Node]:
        nodes = [node for node in self._nodes or () if can_run(node.machine, need.settings)]
        if need.alone_on:
            alike = [node for node in nodes if node.machine.kind == need.alone_on.kind]
            nodes = sorted(alike, key=lambda node: key_of(need.affinity, node.id))[:1]
        if not nodes:
            raise WorkerLostError("no node that can run it is left")
        return nodes


def _request(need: Need, nodes: list[_Node]) -> dict[str, Any]:
    return {
        "num_cpus": nodes[0].cpus if need.alone_on else 1,
        # A model too large for the estimate to fit runs by itself.
        "memory": int(min(need.memory_bytes, max(node.memory_bytes for node in nodes))),
        "label_selector": {_NODE_ID: f"in({','.join(node.id for node in nodes)})"},
    }


def _node(description: dict[str, Any], machine: Machine) -> _Node:
    resources = description["Resources"]
    return _Node(description["NodeID"], resources["CPU"], resources["memory"], machine)


def _probed(description: dict[str, Any]) -> _Node:
    import ray

    name = f"Ray node {description['NodeManagerAddress']}"
    probe = ray.remote(num_cpus=0, max_retries=0, label_selector={_NODE_ID: description["NodeID"]})(_probe)
    try:
        machine, versions = ray.get(probe.remote(), timeout=_PROBE_SECONDS)
    except ray.exceptions.RayError as error:
        raise InputError(f"{name} cannot run harness: {describe(getattr(error, 'cause', error))}") from error
    for library in _MUST_MATCH:
        if versions[library] != (ours := library_versions()[library]):
            raise InputError(f"{name} has {library} {versions[library]}, but the driver has {ours}")
    return _node(description, machine)


def _probe() -> tuple[Machine, dict[str, str]]:
    prune_node_cache()
    return this_machine(), library_versions()


def _ask_actor(actor: Any, method: str, *arguments: Any) -> Any:
    import ray

    try:
        return ray.get(getattr(actor, method).remote(*arguments))
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
