"""The timer processes, and the server that they are forked from. Run as a script.

The server imports numpy and onnxruntime but never opens a session, so a fresh process costs a few
milliseconds. It may run in an environment that holds nothing but those two libraries.
"""

import ctypes
import gc
import importlib.util
import os
import random
import resource
import signal
import statistics
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import Any

_PR_SET_PDEATHSIG = 1


def import_harness() -> None:
    """Import this package without its neighbours in site-packages, which include an onnxruntime."""
    spec = importlib.util.spec_from_file_location("harness", Path(__file__).parents[1] / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules["harness"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["harness"])


class Session:
    """The requests that a timer process answers."""

    def open(
        self, model: str, feeds: str, settings: Any, cores: list[int], profile_prefix: Path | None
    ) -> float:
        """Returns the seconds that loading took."""
        import numpy as np

        from harness.runtime.session import open_session

        if cores:
            os.sched_setaffinity(0, cores)
        # Every fork inherits one heap. Unshifted, a lucky alignment would repeat in every replicate.
        sizes = [int(2 ** random.uniform(5, 16.9)) for _ in range(48)]
        self.padding = [np.empty(size, np.uint8) for size in sizes]
        started = time.perf_counter()
        self.session = open_session(Path(model), settings, profile_prefix)
        seconds = time.perf_counter() - started
        # A pass may have removed inputs.
        inputs = [*self.session.get_inputs(), *self.session.get_overridable_initializers()]
        with np.load(feeds) as archive:
            self.feeds = {each.name: archive[each.name] for each in inputs if each.name in archive.files}
        self.outputs = [output.name for output in self.session.get_outputs()]
        return seconds

    def has_fine_cpu_clock(self) -> bool:
        """Some sandboxes count processor time in ticks of several milliseconds."""
        readings = [time.process_time_ns() for _ in range(20)]
        return len(set(readings)) > 10

    def turn(self, untimed: int, timed: int, cpu_clock: bool) -> float:
        """The seconds that a run takes: the median of `timed` runs."""
        clock: Callable[[], int] = time.process_time_ns if cpu_clock else time.perf_counter_ns
        run, outputs, feeds = self.session.run, self.outputs, self.feeds
        for _ in range(untimed):
            run(outputs, feeds)
        durations = []
        for _ in range(timed):
            started = clock()
            run(outputs, feeds)
            durations.append(clock() - started)
        return max(statistics.median(durations), 1) / 1e9

    def peak_rss_bytes(self) -> int:
        if sys.platform == "linux":
            # ru_maxrss would start from the parent's.
            return 1024 * int(Path("/proc/self/status").read_bytes().split(b"VmHWM:")[1].split()[0])
        else:  # noqa: RET505
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def end_profiling(self) -> str:
        return str(self.session.end_profiling())


def answer_requests(connection: Connection) -> None:
    from harness.errors import describe

    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    session = Session()
    while True:
        method, arguments = connection.recv()
        try:
            connection.send((True, getattr(session, method)(*arguments)))
        except Exception as error:
            connection.send((False, describe(error)))


def serve(control: Connection) -> None:
    """None asks for a process; a process id asks for its end, and its exit code."""
    while True:
        if (pid := control.recv()) is not None:
            os.kill(pid, signal.SIGKILL)
            control.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            continue
        handle = recv_handle(control)
        if (pid := os.fork()) == 0:
            try:
                control.close()
                answer_requests(Connection(handle))
            finally:
                os._exit(1)
        os.close(handle)
        control.send(pid)


def main() -> None:
    control = Connection(int(sys.argv[1]))
    import_harness()
    importlib.import_module("harness.runtime.session")
    importlib.import_module("zipfile")  # np.load would, in every process.
    gc.disable()
    try:
        control.send("ready")
        serve(control)
    finally:
        # The parent has gone. This process leads its own group, which holds every timer process.
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
