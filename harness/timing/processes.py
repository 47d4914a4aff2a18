"""Starting timer processes and holding them to their limits."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from multiprocessing import Pipe
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

import psutil

from harness.timing.subject import FailureStatus, Side, TimerFailure

_WATCH_SECONDS = 0.05
_START_SECONDS = 120
_ALLOCATION_FAILURES = ("MemoryError", "bad_alloc", "Failed to allocate memory")


class Server:
    """A process that has imported one environment's onnxruntime, and forks on request."""

    def __init__(self, python: Path | None) -> None:
        self.forks = 0
        self._control, theirs = Pipe()
        # -I: PYTHONPATH must not bring this environment's onnxruntime into another.
        interpreter = [sys.executable, "-P"] if python is None else [str(python), "-I"]
        with theirs, tempfile.TemporaryFile() as log:
            self._process = subprocess.Popen(
                [*interpreter, str(Path(__file__).with_name("server.py")), str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # No thread may exist at a fork, and numpy's BLAS would start some.
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,
            )
            theirs.close()
            try:
                self._receive()
            except (EOFError, OSError):
                self.close()
                log.seek(0)
                last_words = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise OSError(f"{interpreter[0]} cannot run a timer process: {last_words}") from None

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def fork(self, handle: int) -> int:
        self.forks += 1
        self._control.send(None)
        send_handle(self._control, handle, self._process.pid)
        return int(self._receive())

    def end(self, pid: int) -> int:
        """Kill a timer process, if it still runs, and return its exit code."""
        try:
            self._control.send(pid)
            return int(self._receive())
        except (EOFError, OSError):
            self.close()
            return -signal.SIGKILL

    def close(self) -> None:
        self._control.close()
        if self.alive:
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def _receive(self) -> Any:
        if not self._control.poll(_START_SECONDS):
            raise TimeoutError("the timer server does not answer")
        return self._control.recv()


class TimerProcess:
    """A fresh process, which answers the requests of `server.Session`."""

    def __init__(
        self, server: Server, side: Side, seconds_limit: float | None, memory_limit_bytes: int | None
    ) -> None:
        self._server, self._side = server, side
        self._seconds_limit, self._memory_limit_bytes = seconds_limit, memory_limit_bytes
        self._connection, theirs = Pipe()
        with theirs:
            self.pid = server.fork(theirs.fileno())
        self._exit_code: int | None = None

    def ask(self, method: str, *arguments: Any) -> Any:
        started = time.monotonic()
        try:
            self._connection.send((method, arguments))
            while not self._connection.poll(_WATCH_SECONDS):
                if self._seconds_limit and time.monotonic() - started > self._seconds_limit:
                    raise self._failure("timeout", f"no answer within {self._seconds_limit:g} s")
                with contextlib.suppress(psutil.Error):
                    self.check_memory(psutil.Process(self.pid).memory_info().rss)
            succeeded, answer = self._connection.recv()
        except (EOFError, OSError):
            code = self.close()
            how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
            raise self._failure("crashed", f"the timer process {how}") from None
        if not succeeded:
            starved = any(sign in answer for sign in _ALLOCATION_FAILURES)
            raise self._failure("out_of_memory" if starved else "failed", answer)
        return answer

    def check_memory(self, used_bytes: int) -> None:
        if self._memory_limit_bytes and used_bytes > self._memory_limit_bytes:
            limit = self._memory_limit_bytes / 2**30
            raise self._failure("out_of_memory", f"used more than {limit:.3g} GiB of memory")

    def close(self) -> int:
        if self._exit_code is None:
            self._exit_code = self._server.end(self.pid)
            self._connection.close()
        return self._exit_code

    def _failure(self, status: FailureStatus, cause: str) -> TimerFailure:
        return TimerFailure(self._side, status, cause)
