import numpy as np
import polars as pl
import pytest

import harness
from harness.errors import InputError
from harness.store import tables
from harness.store.pending import pending_run
from harness.store.schema import CASES


def publish(results, drop=()):
    with pending_run(results, "request", resume=False) as run:
        rows = [{"run": run.id, "model": "m", "latency_ms": 1.5, "nodes": 3}]
        run.publish({"cases": pl.DataFrame(rows, schema=CASES).drop(drop)})
    return run.id


def test_plain_polars_reads_the_same_rows(tmp_path):
    runs = [publish(tmp_path), publish(tmp_path)]
    assert harness.results(tmp_path)["run"].to_list() == runs
    assert pl.read_parquet(tmp_path / "runs/*/cases.parquet").equals(harness.results(tmp_path))


def test_a_table_from_before_a_column_existed_opens(tmp_path):
    publish(tmp_path, drop=["nodes"])
    publish(tmp_path)
    assert harness.results(tmp_path)["nodes"].to_list() == [None, 3]


def test_a_newer_format_is_refused_and_left_alone(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tables, "FORMAT_VERSION", 99)
        run = publish(tmp_path)
    with pytest.raises(InputError, match="format 99"):
        harness.results(tmp_path)
    assert (tmp_path / "runs" / run).exists()


def test_any_damage_sets_that_run_aside(tmp_path, capsys):
    good = publish(tmp_path)
    rng = np.random.default_rng(0)
    for trial in range(30):
        path = tmp_path / "runs" / (run := publish(tmp_path)) / "cases.parquet"
        data = bytearray(path.read_bytes())
        data[rng.integers(len(data))] ^= 1 << rng.integers(8)
        path.write_bytes(data[: rng.integers(len(data))] if trial % 3 == 0 else data)
        assert harness.results(tmp_path)["run"].to_list() == [good]
        assert run in capsys.readouterr().err
    assert len(list(tmp_path.glob("damaged/*/cases.parquet"))) == 30


def test_only_an_abandoned_run_of_the_same_request_resumes(tmp_path):
    with pending_run(tmp_path, "a", resume=False) as first, pending_run(tmp_path, "a", resume=True) as beside:
        assert beside.id != first.id
    assert harness.results(tmp_path).is_empty()
    with pending_run(tmp_path, "b", resume=True) as other:
        assert not other.resumed
    with pending_run(tmp_path, "a", resume=True) as again:
        assert again.id == beside.id


def test_damage_to_a_lesser_table_keeps_the_run(tmp_path, capsys):
    run = publish(tmp_path)
    (tmp_path / "runs" / run / "samples.parquet").write_bytes(b"damaged")
    assert harness.results(tmp_path, "samples").is_empty()
    assert "samples.parquet is damaged" in capsys.readouterr().err
    assert harness.results(tmp_path)["run"].to_list() == [run]
