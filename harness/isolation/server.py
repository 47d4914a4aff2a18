"""The server that child processes are forked from, and the children's loop. Run as a script.

The server imports what the children need but runs none of it, so a fresh process costs a few
milliseconds. Its environment may hold nothing but numpy and onnxruntime.
"""

import contextlib
import ctypes
import gc
import importlib.util
import os
import pkgutil
import signal
import sys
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


def answer_requests(connection: Connection, target: Any) -> None:
    from harness.errors import describe

    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    progress = {"on_progress": lambda *news: connection.send(("progress", news))}
    while True:
        method, arguments, reports = connection.recv()
        try:
            connection.send(("answer", getattr(target, method)(*arguments, **(progress if reports else {}))))
        except (Exception, SystemExit) as error:
            connection.send(("error", describe(error)))


class Server:
    """The requests that the server itself answers."""

    def __init__(self, control: Connection) -> None:
        self.control = control
        self.children: set[int] = set()

    def preload(self, names: list[str]) -> None:
        for name in names:
            pkgutil.resolve_name(name)
        # Else the first collection in each child would touch, and so copy, every page.
        gc.freeze()

    def fork(self, target: str) -> int:
        handle = recv_handle(self.control)
        if (pid := os.fork()) == 0:
            try:
                self.control.close()
                os.set_inheritable(handle, False)
                answer_requests(Connection(handle), pkgutil.resolve_name(target))
            finally:
                os._exit(1)
        # A group of its own, so that whatever it starts ends with it.
        with contextlib.suppress(ProcessLookupError):
            os.setpgid(pid, pid)
        os.close(handle)
        self.children.add(pid)
        return pid

    def end(self, pid: int) -> int:
        self.children.discard(pid)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def main() -> None:
    server = Server(Connection(int(sys.argv[1])))
    import_harness()
    try:
        while True:
            method, argument = server.control.recv()
            server.control.send(getattr(server, method)(argument))
    except (EOFError, ConnectionError):
        pass  # The parent has gone.
    finally:
        for pid in list(server.children):
            server.end(pid)


if __name__ == "__main__":
    main()
    os._exit(0)
