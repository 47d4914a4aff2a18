import polars as pl

from harness.store.artifacts import Artifacts
from harness.store.collection import collect
from harness.store.pending import pending_run
from harness.store.schema import CASES


def test_the_baseline_and_the_newest_stay_and_shared_weights_count_once(tmp_path):
    store, digests = Artifacts(tmp_path / "results"), []
    for night in range(5):
        (tmp_path / "model").write_bytes(b"w" * 1000 + bytes([night]) * 100)
        digests.append(store.put({"model": tmp_path / "model"}, {"model": [(0, 1000)]}))
        with pending_run(store.results, "request", resume=False) as run:
            run.publish({"cases": pl.DataFrame([{"run": run.id, "artifact": digests[-1]}], schema=CASES)})

    collected = collect(store.results, 1350, lambda: [digests[0]])
    assert (collected.kept_bytes, collected.freed_bytes) == (1300, 200)
    assert [store.is_whole(digest) for digest in digests] == [True, False, False, True, True]

    collect(store.results, 0, lambda: [digests[0]])
    assert [store.is_whole(digest) for digest in digests] == [True, False, False, False, False]
