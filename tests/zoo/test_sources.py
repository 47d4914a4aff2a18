import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from harness.errors import InputError
from harness.zoo import Job, builders, select
from harness.zoo.cache.shelf import open_shelf
from harness.zoo.listing import missing_extras
from harness.zoo.lock import Lock
from harness.zoo.pinning import update_pins
from harness.zoo.sources import building, fetch
from tests.zoo.samples import factor_of, run_fetch, scaling, scaling_with_data

ON_HUB = '[models.m]\nsource = { hub = "a/b", file = "onnx/m.onnx" }\n'


def at(url):
    return f'[models.m]\nsource = {{ url = "{url}" }}\n'


def relock(zoo, keep=False):
    return [outcome.change for outcome in update_pins(zoo, (), (), keep=keep)]


def test_a_pinned_url_is_downloaded_once(zoo_of, server):
    server.files["/m.onnx"] = data = scaling(2)
    zoo, progress = zoo_of(at(f"{server.url}/m.onnx")), []
    first = run_fetch(zoo, on_progress=lambda *counts: progress.append(counts))
    assert (factor_of(first), progress[-1]) == (2, (len(data), len(data)))
    written = Lock(zoo).path.stat().st_ino
    assert run_fetch(zoo) == first
    assert (len(server.requests), Lock(zoo).path.stat().st_ino) == (1, written)


def test_changed_external_data_is_refused_until_the_lock_is_updated(zoo_of, server, tmp_path):
    server.files["/a/m.onnx"], server.files["/a/data/w%201.bin"] = scaling_with_data(2, "data/w 1.bin")
    zoo = zoo_of(at(f"{server.url}/a/m.onnx"))
    assert factor_of(run_fetch(zoo)) == 2
    server.files["/a/m.onnx"], server.files["/a/data/w%201.bin"] = scaling_with_data(3, "data/w 1.bin")
    assert factor_of(run_fetch(zoo)) == 2
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(InputError, match=r"'data/w 1\.bin' is not the file that the lock pins"):
        run_fetch(zoo)
    assert [relock(zoo, keep=True), relock(zoo), relock(zoo)] == [["unchanged"], ["updated"], ["unchanged"]]
    assert factor_of(run_fetch(zoo)) == 3


def test_a_damaged_cache_is_downloaded_again(zoo_of, server):
    server.files["/m.onnx"] = scaling(2)
    zoo = zoo_of(at(f"{server.url}/m.onnx"))
    run_fetch(zoo).write_bytes(scaling(5))
    assert factor_of(run_fetch(zoo)) == 2


def test_passing_faults_are_retried(zoo_of, server):
    server.files["/m.onnx"], server.faults = scaling(2), [503, "cut"]
    assert factor_of(run_fetch(zoo_of(at(f"{server.url}/m.onnx")))) == 2


@pytest.mark.parametrize(
    ("body", "faults", "message"),
    [
        (None, [], "HTTP 404"),
        (scaling(2), ["cut"] * 6, "cannot download"),
        (scaling(2)[:-9], [], "truncated"),
        (b"<html>Please sign in</html>", [], "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", [], "Git LFS pointer"),
        (scaling_with_data(2)[0], [], "w.bin: HTTP 404"),
        (scaling_with_data(2, "../w.bin")[0], [], "outside its folder"),
    ],
    ids=["absent", "cut", "truncated", "page", "pointer", "no data", "data outside"],
)
def test_a_bad_download_is_named_and_never_pinned(zoo_of, server, body, faults, message):
    server.files["/m.onnx"], server.faults = body, list(faults)
    zoo = zoo_of(at(f"{server.url}/m.onnx"))
    with pytest.raises(InputError, match=server.url) as raised:
        run_fetch(zoo)
    assert message in str(raised.value)
    assert relock(zoo) == ["failed"]


def test_a_urls_secrets_stay_in_the_zoo(zoo_of, server):
    zoo = zoo_of(at(server.url.replace("//", "//me:secret@") + "/m.onnx?token=secret"))
    with pytest.raises(InputError) as raised:
        run_fetch(zoo)
    server.files["/m.onnx"] = scaling(2)
    run_fetch(zoo)
    assert server.requests[-1] == "/m.onnx?token=secret"
    assert "secret" not in str(raised.value) + Lock(zoo).path.read_text()


def test_the_hub_is_held_at_its_pin(zoo_of, hub, tmp_path):
    model, data = scaling_with_data(2)
    first = hub.push({"onnx/m.onnx": model, "onnx/w.bin": data})
    zoo, progress = zoo_of(ON_HUB), []
    assert factor_of(run_fetch(zoo, on_progress=lambda *counts: progress.append(counts))) == 2
    assert (Lock(zoo).pin(zoo.models["m"]).revision, progress[-1]) == (first, (16, 16))
    hub.push({"onnx/m.onnx": scaling(3)})
    shutil.rmtree(tmp_path / "cache")
    assert factor_of(run_fetch(zoo)) == 2
    hub.is_up = False
    assert factor_of(run_fetch(zoo_of(ON_HUB.replace("models.m", "models.renamed")), "renamed")) == 2
    assert relock(zoo) == ["failed"]
    assert Lock(zoo).pin(zoo.models["m"]).revision == first
    hub.is_up = True
    assert relock(zoo) == ["updated"]
    assert factor_of(run_fetch(zoo)) == 3


def test_a_vanished_commit_is_replaced_only_by_the_same_bytes(zoo_of, hub, tmp_path):
    hub.push({"onnx/m.onnx": scaling(2)})
    zoo = zoo_of(ON_HUB)
    run_fetch(zoo)

    def after_squashing(factor):
        shutil.rmtree(tmp_path / "cache")
        hub.commits.clear()
        hub.push({"onnx/m.onnx": scaling(factor)})
        return factor_of(run_fetch(zoo))

    assert after_squashing(2) == 2
    with pytest.raises(InputError, match="not the file that the lock pins"):
        after_squashing(3)


def test_an_edited_source_is_not_held_by_its_old_pin(zoo_of, hub):
    first = hub.push({"onnx/m.onnx": scaling(2)})
    hub.push({"onnx/m.onnx": scaling(3)})
    assert factor_of(run_fetch(zoo_of(ON_HUB))) == 3
    zoo = zoo_of(ON_HUB.replace("file =", f'revision = "{first}", file ='))
    assert factor_of(run_fetch(zoo)) == 2
    relock(zoo)
    assert Lock(zoo).path.read_text().count("revision =") == 1


def test_workers_share_one_download(zoo_of, hub):
    zoo = zoo_of(ON_HUB.replace("file =", f'revision = "{hub.push({"onnx/m.onnx": scaling(2)})}", file ='))
    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(lambda _: fetch(zoo.models["m"], zoo.folder, None).path, range(4)))
    assert (len(paths), hub.calls) == (1, 1)


def test_two_runs_keep_each_others_pins(zoo_of, hub):
    hub.push({"onnx/m.onnx": scaling(2), "onnx/n.onnx": scaling(3)})
    zoo = zoo_of(ON_HUB + ON_HUB.replace("m.onnx", "n.onnx").replace("models.m", "models.n"))
    slower = Lock(zoo)
    slower.record(zoo.models["n"], fetch(zoo.models["n"], zoo.folder, None).pin)
    run_fetch(zoo)
    slower.save()
    assert all(map(Lock(zoo).pin, zoo.models.values()))


def test_a_path_is_never_pinned(zoo_of, tmp_path):
    zoo = zoo_of('[models."../m"]\nsource = { path = "m.onnx" }')
    with pytest.raises(InputError, match=r"m\.onnx: no such file"):
        run_fetch(zoo, "../m")
    for factor in (2, 3):
        (tmp_path / "m.onnx").write_bytes(scaling(factor))
        assert factor_of(run_fetch(zoo, "../m")) == factor
    assert not Lock(zoo).path.exists()


BUILDER = """
from pathlib import Path
import onnx
from tests.zoo.samples import factor_of, scaling

def from_file():
    return onnx.load_from_string(scaling(int(Path("factor.txt").read_text())))

def times(base, by):
    return onnx.load_from_string(scaling(factor_of(base) * by))

def as_path():
    return "m.onnx"

def forgetful():
    pass
"""


@pytest.fixture
def own_builders(tmp_path):
    (tmp_path / "own_builders.py").write_text(BUILDER)
    yield
    sys.modules.pop("own_builders", None)


@pytest.mark.parametrize(("cache", "second"), [("", 3), (", cache = true", 2)])
def test_a_users_builder_runs_again_unless_they_cache_it(zoo_of, tmp_path, own_builders, cache, second):
    zoo = zoo_of(f'[models.m]\nsource = {{ builder = "own_builders:from_file"{cache} }}')
    factors = []
    for factor in "23":
        (tmp_path / "factor.txt").write_text(factor)
        factors.append(factor_of(run_fetch(zoo)))
    assert factors == [2, second]
    (tmp_path / "own_builders.py").write_text(BUILDER + "EDITED = True")
    assert factor_of(run_fetch(zoo)) == 3
    assert not Lock(zoo).path.exists()


def test_a_cached_build_follows_its_bases_external_data(zoo_of, tmp_path, own_builders):
    zoo = zoo_of("""
        models.first.source = { path = "m.onnx" }
        models.m.source = { builder = "own_builders:times", base.model = "first", args.by = 5, cache = true }
        models.copy.source = { builder = "own_builders:as_path" }
    """)
    for factor in (2, 3):
        for name, data in zip(["m.onnx", "w.bin"], scaling_with_data(factor), strict=True):
            (tmp_path / name).write_bytes(data)
        assert (factor_of(run_fetch(zoo)), factor_of(run_fetch(zoo, "copy"))) == (5 * factor, factor)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('builder = "own_builders:forgetful"', "returned NoneType"),
        ('builder = "own_builders:absent"', "has no 'absent'"),
        ('builder = "rnn", args.cell = "lsmt"', "cell = 'lsmt': Input should be 'lstm', 'gru' or 'rnn'"),
    ],
)
def test_a_faulty_builder(zoo_of, own_builders, source, message):
    with pytest.raises(InputError, match=message):
        run_fetch(zoo_of(f"models.m.source = {{ {source} }}"))


def test_an_export_is_cached_by_its_checkpoint_code_and_versions(zoo_of, hub, monkeypatch):
    """And it serves where torch is not installed."""
    built, versions = [], ["1"]
    monkeypatch.setattr(builders.Builder, "versions", lambda self: list(versions) or None)
    real_call = building._call

    def export(source, folder, base):
        built.append((base.parent / "config.json").read_text())
        return real_call(source.changed(builder="rnn", args={"hidden_size": 2}), folder, None)

    monkeypatch.setattr(building, "_call", export)
    hub.push({"model.safetensors": b"weights", "config.json": b"first"})
    zoo = zoo_of("""[models.m.source]
        builder = "export_text_encoder"
        base = { hub = "a/b", file = "model.safetensors", beside = "config.json" }
    """)

    def is_exported():
        awaited, count = missing_extras(zoo, select(zoo, Job())), len(built)
        run_fetch(zoo)
        assert awaited == (["export"] if len(built) > count else [])
        return bool(awaited)

    assert [is_exported(), is_exported()] == [True, False]
    versions[:] = ["2"]
    assert is_exported()
    hub.push({"model.safetensors": b"weights", "config.json": b"second"})
    relock(zoo)
    assert is_exported()
    assert built == ["first", "first", "second"]
    versions.clear()
    assert not is_exported()
    other_code = replace(builders.BUILDERS["export_text_encoder"], file="rnn")
    monkeypatch.setitem(builders.BUILDERS, "export_text_encoder", other_code)
    with pytest.raises(InputError, match="`export` extra"):
        run_fetch(zoo)


def test_a_builders_code_includes_its_helpers_and_no_other_builder():
    code = "".join(builders.BUILDERS["resnet"].code())
    assert "class GraphWriter" in code
    assert "def stack" not in code


def test_versions_unused_for_long_are_dropped(zoo_of, tmp_path, own_builders):
    zoo = zoo_of('models.m.source = { builder = "own_builders:from_file" }')
    paths = []
    for factor in "123":
        (tmp_path / "factor.txt").write_text(factor)
        paths.append(run_fetch(zoo))
        if factor == "1":
            os.utime(paths[0].parent, (0, 0))
    assert [path.exists() for path in paths] == [False, True, True]


def test_what_a_killed_process_left_is_not_kept():
    with open_shelf("downloads", "key") as shelf:
        (shelf.folder / "draft/files").mkdir(parents=True)
        (shelf.folder / "draft/files/half").touch()
        with shelf.drafting() as draft:
            assert not list(draft.iterdir())
