import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
from scipy import stats

import harness
from harness.timing import Subject, Timer, TimerFailure, write_feeds
from harness.timing.estimate import trimmed_mean
from harness.timing.operators import operator_times
from harness.timing.survey import survey
from tests.hard_cases import parse

LOOP = """g (float[64,64] x, int64 n) => (float[64,64] y) {
  [repeat] y = Loop(n, , x) <body = b (int64 i, bool c, float[64,64] h) => (bool d, float[64,64] k) {
    d = Identity(c)
    [product] k = MatMul(h, x)
  }>
}"""
HOG = "g (int64[1] n) => (float y) { big = ConstantOfShape(n)\n y = ReduceSum<keepdims=0>(big) }"


def subject(folder, graph, **feeds):
    stem = folder / str(len(list(folder.iterdir())))
    harness.save(parse(graph), stem.with_suffix(".onnx"))
    return Subject(stem.with_suffix(".onnx"), write_feeds(feeds, stem.with_suffix(".npz")))


def loop(folder, trips):
    return subject(folder, LOOP, x=np.eye(64, dtype=np.float32), n=np.array(trips), unused=np.array(1))


@pytest.fixture(scope="module")
def timer():
    with Timer(60, 400 * 2**20) as timer:
        yield timer


def test_a_tenth_of_the_work_is_a_speedup(timer, tmp_path):
    (found,) = survey(timer, [[loop(tmp_path, 200), loop(tmp_path, 20)]], 0.3)
    ratio, low, high = found.speedup
    assert low <= ratio <= high
    assert ratio > 2
    assert len(found.original.load_ms) == len(found.timings.peak_rss_bytes) == found.pairs >= 3


def test_peak_memory_is_the_process_own(timer, tmp_path):
    small, large = survey(timer, [[subject(tmp_path, HOG, n=np.array([n]))] for n in (1, 2**23)], 0.01)
    assert min(large.timings.peak_rss_bytes) - max(small.timings.peak_rss_bytes) > 0.9 * 2**25


def test_a_failure_names_its_side_and_spares_the_other_cases(timer, tmp_path):
    good, broken = loop(tmp_path, 1), loop(tmp_path, 1)
    broken.model.write_bytes(b"not a model")
    failure, reading = survey(timer, [[good, broken], [good]], 0.01)
    assert (failure.side, failure.status) == ("b", "failed") and "rotobuf" in failure.cause
    assert reading.timings.median_ms > 0


def test_memory_limit(tmp_path):
    with Timer(60, 100 * 2**20) as timer, pytest.raises(TimerFailure) as caught:
        next(timer.replicates([subject(tmp_path, HOG, n=np.array([2**25]))]))
    assert caught.value.status == "out_of_memory"


def test_a_hang_times_out_and_leaves_no_process(tmp_path):
    before = psutil.Process().children(recursive=True)
    with Timer(0.3) as timer, pytest.raises(TimerFailure) as caught:
        next(timer.replicates([loop(tmp_path, 2**40)]))
    assert caught.value.status == "timeout"
    assert set(psutil.Process().children(recursive=True)) <= set(before)


def test_a_crash_names_the_signal(timer, tmp_path):
    with timer.opened({"b": loop(tmp_path, 1)}) as opened, pytest.raises(TimerFailure, match="SIGSEGV"):
        os.kill(opened["b"][0].pid, signal.SIGSEGV)
        opened["b"][0].ask("turn", 0, 1, False)


def test_no_process_outlives_a_killed_parent(tmp_path):
    hang = loop(tmp_path, 2**40)
    script = """import sys; from harness.timing import *
with Timer().opened({"a": Subject(*sys.argv[1:])}) as opened:
    print(flush=True); opened["a"][0].ask("turn", 0, 1, False)"""
    with subprocess.Popen([sys.executable, "-c", script, hang.model, hang.feeds], stdout=-1) as parent:
        parent.stdout.readline()
        family = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert len(family) == 2
    _, left = psutil.wait_procs(family, timeout=2)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in left)


def test_operator_times_count_a_loop_body_once(timer, tmp_path):
    times = {each.node: each for each in operator_times(loop(tmp_path, 50), timer)}
    assert (times["product"].op, times["repeat"].op) == ("MatMul", "Loop")
    assert times["product"].microseconds >= 50


def test_feeds_keep_any_name_and_give_the_same_bytes(tmp_path):
    feeds = {"file": np.arange(3), "a/b:0": np.array(["text"], dtype=object)}
    first = write_feeds(feeds, tmp_path / "1.npz")
    assert first.read_bytes() == write_feeds(dict(reversed(feeds.items())), tmp_path / "2.npz").read_bytes()
    assert {name: list(array) for name, array in np.load(first).items()} == {
        "file": [0, 1, 2],
        "a/b:0": ["text"],
    }


def test_the_estimate_agrees_with_scipy():
    values = np.random.default_rng(0).standard_t(3, 23)
    estimate = trimmed_mean(list(values))
    # Against a constant sample, Yuen's two-sample test is the one-sample one.
    yuen = stats.ttest_ind(values, np.zeros(23), trim=0.2, equal_var=False)
    assert estimate.centre == pytest.approx(stats.trim_mean(values, 0.2))
    assert estimate.interval(0.05) == pytest.approx(tuple(yuen.confidence_interval(0.95)))
