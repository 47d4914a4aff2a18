"""A neighbour that fights for every core, the caches and the memory bus, in irregular bursts."""

import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import psutil

_BYTES = 256 * 2**20


@contextmanager
def hungry_neighbour() -> Iterator[None]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    affordable = max(1, psutil.virtual_memory().available // (4 * _BYTES))
    with ExitStack() as stack:
        for _ in range(min(cores, affordable)):
            command = [sys.executable, "-P", __file__, str(os.getpid())]
            stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        yield


def _eat(parent: int) -> None:
    memory = np.ones(_BYTES // 8)
    while os.getppid() == parent:
        until = time.monotonic() + random.uniform(0.05, 1)
        while time.monotonic() < until:
            np.negative(memory, out=memory)
        time.sleep(random.uniform(0, 0.1))


if __name__ == "__main__":
    _eat(int(sys.argv[1]))
