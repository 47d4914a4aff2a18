"""Stopping a run's event loop on SIGTERM, as asyncio does on Ctrl-C."""

import asyncio
import signal
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def run_until_terminated(work: Coroutine[Any, Any, _Result]) -> _Result:
    """SIGTERM cancels the work at its next pause. An exception raised inside a call to Ray may be lost."""
    if threading.current_thread() is not threading.main_thread():
        return asyncio.run(work)

    async def cancellable() -> _Result:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(task.cancel))
        try:
            return await task
        finally:
            signal.signal(signal.SIGTERM, previous)

    previous = signal.getsignal(signal.SIGTERM)
    try:
        return asyncio.run(cancellable())
    except asyncio.CancelledError:
        raise SystemExit(128 + signal.SIGTERM) from None
