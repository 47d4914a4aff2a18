"""When a build is reused. These need no Ray."""

import asyncio

import numpy as np
import pytest

import harness
from harness.runner import building
from harness.runner.memo import Memo
from harness.runner.rebuilding import rebuild
from harness.runner.records import Failure, Made
from harness.store.status import Status
from harness.verdicts.differences import figure_changes
from tests.hard_cases import parse
from tests.projects import conv_model, make_project

ZOO = """
    [variants]
    fused = ["fuse"]
    fixed = ["compute_graph"]
    [models.conv]
    source = { path = "conv.onnx" }
    dims = { batch = [1, 4] }
    points = [{ batch = 1 }, { batch = 3 }]
    variants = ["fused"]  # As if a job had asked for `fixed`.
"""


def build(folder, variant="fused"):
    return rebuild(folder / "modelzoo.toml", "conv", variant, folder / "results")


def edit_zoo(folder, old, new):
    (folder / "modelzoo.toml").write_text((folder / "modelzoo.toml").read_text().replace(old, new))


CHANGES = {
    "model": lambda folder, _: harness.save(conv_model(seed=1), folder / "conv.onnx"),
    "entry": lambda folder, _: edit_zoo(folder, "[1, 4]", "[1, 5]"),
    "passes": lambda folder, _: edit_zoo(folder, '["fuse"]', '["fuse", "fuse"]'),
    "code": lambda _, patch: patch.setattr(building, "code_digest", lambda: "other"),
    "library": lambda _, patch: patch.setattr(building, "library_versions", lambda: {"onnx": "other"}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_build_is_reused_until_something_changes(change, tmp_path, monkeypatch):
    make_project(tmp_path, ZOO)
    assert build(tmp_path)["rebuilt"].all()
    assert not build(tmp_path)["rebuilt"].any()
    CHANGES[change](tmp_path, monkeypatch)
    assert build(tmp_path)["rebuilt"].all()


def test_other_passes_that_make_the_same_bytes_need_no_new_check(tmp_path, monkeypatch):
    build(make_project(tmp_path, ZOO))
    monkeypatch.setattr(building.tasks, "assess", lambda *_: Failure(Status.FAILED, "check", "checked again"))
    edit_zoo(tmp_path, '["fuse"]', '["fuse", "fuse"]')
    assert build(tmp_path)["status"].to_list() == ["ok", "ok"]
    edit_zoo(tmp_path, '["fuse", "fuse"]', '{ passes = ["fuse"], budget = 0.1 }')
    assert build(tmp_path)["cause"].to_list() == ["checked again"] * 2


def test_a_variant_for_one_point_is_made_for_each(tmp_path):
    cases = build(make_project(tmp_path, ZOO), "fixed")
    assert cases["status"].to_list() == ["ok", "ok"]
    assert cases["artifact"].n_unique() == 2


def test_a_fusion_that_only_rounds_differently_is_no_regression(tmp_path):
    make_project(tmp_path, ZOO.replace("[models", 'plain = ["fold_constants"]\n[models'))
    text = """g (float16[batch, 64] x) => (float16[batch, 64] y) {
        p = Gemm(x, w)
        y = BatchNormalization(p, scale, bias, mean, var)
    }"""
    rng = np.random.default_rng(0)
    weights = {name: rng.uniform(0.5, 1.5, 64) for name in ("scale", "bias", "mean", "var")}
    weights["w"] = rng.standard_normal((64, 64))
    model = parse(text, **{name: array.astype(np.float16) for name, array in weights.items()})
    harness.save(model, tmp_path / "conv.onnx")
    before, after = (build(tmp_path, variant).row(0, named=True) for variant in ("plain", "fused"))
    assert after["error"] > 2 * before["error"] + 1e-5
    assert not [change for change in figure_changes(before, after) if change.worse]


def test_any_damage_to_a_remembered_step_makes_it_run_again(tmp_path):
    async def work():
        return Made("artifact", file_bytes=1000, nodes=3)

    def once():
        return asyncio.run(Memo(tmp_path, None).once("key", Made, work))

    record, _ = once()
    whole = (tmp_path / "cache/key").read_bytes()
    assert once() == (record, False)
    for at in range(0, len(whole), 3):
        (tmp_path / "cache/key").write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        assert once() == (record, True)
