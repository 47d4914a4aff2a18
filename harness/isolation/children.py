"""Starting child processes and holding them to their limits."""

import contextlib
import errno
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

import psutil

from harness.store.status import Status

_WATCH_SECONDS = 0.05
_START_SECONDS = 120
_CLOSE_SECONDS = 2
_ALLOCATION_FAILURES = ("MemoryError", "bad_alloc", "Failed to allocate memory")
# By the message, since libraries wrap the error, and numpy's `tofile` gives no error number.
_FULL_DISK = re.compile(r"No space left on device|Disk quota exceeded|OSError: \d+ requested and \d+ written")


@dataclass(frozen=True)
class Limits:
    seconds: float | None = None  # Without an answer or news of progress.
    memory_bytes: int | None = None


class ChildError(Exception):
    """The child's own fault: it raised, crashed, hung or ate memory."""

    def __init__(self, status: Status, cause: str) -> None:
        super().__init__(status, cause)
        self.status, self.cause = status, cause

    def __str__(self) -> str:
        return self.cause


class ForkServer:
    """Forks children that answer for `target`: a module, or `module:object`. Threads may share it."""

    def __init__(self, target: str, python: Path | None = None) -> None:
        self.forks = 0
        self._target = target
        self._lock = threading.Lock()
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
                self.preload([target])
            except OSError:
                self.close()
                log.seek(0)
                last_words = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise OSError(f"{interpreter[0]} cannot run {target}: {last_words}") from None

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def preload(self, modules: Sequence[str]) -> None:
        """Import our own modules once, rather than in each child."""
        self._request("preload", list(modules))

    def fork(self, handle: int) -> int:
        self.forks += 1
        return int(self._request("fork", self._target, handle))

    def end(self, pid: int) -> int:
        """Kill a child, if it still runs, and return its exit code."""
        try:
            return int(self._request("end", pid))
        except OSError:
            return -signal.SIGKILL

    def close(self) -> None:
        """End the server, which ends its children."""
        self._control.close()
        try:
            self._process.wait(_CLOSE_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _request(self, method: str, argument: Any, handle: int | None = None) -> Any:
        with self._lock:
            try:
                self._control.send((method, argument))
                if handle is not None:
                    send_handle(self._control, handle, self._process.pid)
                if not self._control.poll(_START_SECONDS):
                    raise TimeoutError("the fork server does not answer")
                return self._control.recv()
            except EOFError:
                raise ConnectionError("the fork server has gone") from None
            except BaseException:
                # Its answer, if it comes, must not pass for the next one's.
                self._control.close()
                raise


class Child:
    """A fresh process. Close it after use."""

    def __init__(self, server: ForkServer, limits: Limits) -> None:
        self._server, self._limits = server, limits
        self._connection, theirs = Pipe()
        with theirs:
            self.pid = server.fork(theirs.fileno())
        self._exit_code: int | None = None

    def ask(self, method: str, *arguments: Any, on_progress: Callable[..., None] | None = None) -> Any:
        """Call a function of the server's target. It gets `on_progress` too, if that is given."""
        kind, content = self._exchange((method, arguments, on_progress is not None))
        while kind == "progress" and on_progress:
            on_progress(*content)
            kind, content = self._exchange(None)
        if kind == "answer":
            return content
        cause = str(content)
        if _FULL_DISK.search(cause):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))  # The machine's fault, not the model's.
        starved = any(sign in cause for sign in _ALLOCATION_FAILURES)
        raise ChildError(Status.OUT_OF_MEMORY if starved else Status.FAILED, cause)

    def check_memory(self, used_bytes: int) -> None:
        if (limit := self._limits.memory_bytes) and used_bytes > limit:
            raise ChildError(Status.OUT_OF_MEMORY, f"used more than {limit / 2**30:.3g} GiB of memory")

    def close(self) -> int:
        if self._exit_code is None:
            self._exit_code = self._server.end(self.pid)
            self._connection.close()
        return self._exit_code

    def _exchange(self, request: object) -> Any:
        started = time.monotonic()
        try:
            if request is not None:
                self._connection.send(request)
            while not self._connection.poll(_WATCH_SECONDS):
                if self._limits.seconds and time.monotonic() - started > self._limits.seconds:
                    raise ChildError(Status.TIMEOUT, f"no answer within {self._limits.seconds:g} s")
                with contextlib.suppress(psutil.Error):
                    self.check_memory(psutil.Process(self.pid).memory_info().rss)
            return self._connection.recv()
        except (EOFError, OSError):
            code = self.close()
            if not self._server.alive:
                raise ConnectionError("the fork server has gone") from None
            how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
            raise ChildError(Status.CRASHED, f"its process {how}") from None
