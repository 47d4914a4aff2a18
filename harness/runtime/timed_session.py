"""What runs inside a timer process. Its environment may hold nothing but numpy and onnxruntime."""

import gc
import os
import random
import resource
import statistics
import sys
import time
import zipfile  # noqa: F401  (numpy would import it again in every process)
from collections.abc import Callable
from pathlib import Path

import numpy as np

from harness.runtime.session import open_session
from harness.runtime.settings import Settings


class TimedSession:
    """The requests that a timer process answers."""

    def open(
        self, model: str, feeds: str, settings: Settings, cores: list[int], profile_prefix: Path | None
    ) -> float:
        """Returns the seconds that loading took."""
        gc.disable()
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


SESSION = TimedSession()
