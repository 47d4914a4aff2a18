import hashlib
import json
import os
import subprocess
import sys

import numpy as np
import onnx_ir as ir
import pytest
from typer.testing import CliRunner

import harness
from harness.cli.app import build_app
from harness.errors import InputError
from tests.hard_cases import CASES, parse
from tests.passes.comparing import operators, serialised


def small():
    return parse("g (float[n] x) => (float[n] y) { t = Mul(x, w) y = Relu(t) }", w=np.float32([2]))


def to_tanh(model):
    model.graph[-1].op_type = "Tanh"
    return model


@harness.declare("lossy", budget=0.01)
def reporting(model, context):
    context.apply("looked", context.options["count"])
    context.skip("rule", "node", f"{context.ranges} {context.point}")
    return model


def test_users_passes_take_one_argument_or_two():
    name = f"{__name__}:reporting"
    result = harness.transform(
        small(), [to_tanh, name], {"n": (1, 4)}, {"n": 2}, options={name: {"count": 3}}
    )
    assert operators(result.model) == {"Mul": 1, "Tanh": 1}
    assert (result.kind, result.budget, result.applied) == ("lossy", 0.01, {"looked": 3})
    assert result.skipped[0].reason == "{'n': (1, 4)} {'n': 2}"


def test_a_setting_with_a_default_is_not_given_the_context():
    def rename(model, name="renamed"):
        model.graph.name = name
        return model

    assert harness.transform(small(), [rename]).model.graph.name == "renamed"


def test_a_pass_of_onnx_ir_is_a_pass():
    from onnx_ir.passes.common import RemoveUnusedNodesPass

    model = parse("g (float[n] x) => (float[n] y) { t = Neg(x) y = Relu(x) }")
    assert operators(harness.transform(model, [RemoveUnusedNodesPass()]).model) == {"Relu": 1}


def test_changes_in_place_do_not_reach_the_argument():
    def vandal(model):
        model.graph.initializers["w"].const_value.numpy()[:] = 0
        model.graph.inputs[0].dtype = ir.DataType.DOUBLE
        model.graph.inputs[0].shape[0] = 7
        model.opset_imports[""] = 9
        return model

    model = small()
    model.graph.initializers["w"].const_value = ir.tensor(np.float32([2]))
    before = serialised(model)
    harness.transform(model, [vandal])
    assert serialised(model) == before


@pytest.mark.parametrize(
    ("passes", "options", "message"),
    [
        (["fuze"], None, "did you mean 'fuse'"),
        (["no_such_module:f"], None, "cannot import"),
        ([f"{__name__}:to_tan"], None, "did you mean 'to_tanh'"),
        ([lambda model: None], None, "must return an onnx_ir.Model"),
        ([lambda a, b, c: a], None, r"must take \(model\)"),
        (["fuse"], {"int8": {}}, "which is not run"),
        (["fuse"], {"fuse": {"pattern": []}}, "did you mean 'patterns'"),
        (["fuse"], {"fuse": {"without": ["gelo"]}}, "did you mean 'gelu'"),
    ],
)
def test_mistakes_are_named(passes, options, message):
    with pytest.raises(InputError, match=message):
        harness.transform(small(), passes, options=options)


@pytest.mark.parametrize("arguments", [("lossy",), ("exact", 0.1), ("loose",), ("lossy", float("nan"))])
def test_a_bad_declaration(arguments):
    with pytest.raises(InputError):
        harness.declare(*arguments)


def test_a_stripped_model_must_be_filled_first():
    model = CASES["grouped_conv_bn"].model()
    with pytest.raises(InputError, match="run fill_weights first"):
        harness.transform(model, ["strip_weights", "fuse"])
    assert harness.transform(model, ["strip_weights", "fill_weights", "fuse"]).applied["fold_batch_norm"] == 2


def fingerprint():
    results = (harness.transform(case.model(), ["fuse"]).model for case in CASES.values())
    return hashlib.sha256(b"".join(map(serialised, results))).hexdigest()


def test_the_same_bytes_in_another_process():
    script = "from tests.passes.test_pipeline import fingerprint; print(fingerprint())"
    environment = {**os.environ, "PYTHONHASHSEED": "123"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == fingerprint()


def transform_command(*arguments):
    return CliRunner().invoke(build_app(), ["transform", *map(str, arguments)], catch_exceptions=False)


def test_the_command_rewrites_a_file_in_place(tmp_path):
    path = tmp_path / "model.onnx"
    harness.save(CASES["shared_conv_weight"].model(), path)
    report = json.loads(transform_command(path, "fuse", "-o", path, "--check", "--json").stdout)
    assert (report["applied"], report["check"]["status"]) == ({"fold_batch_norm": 2}, "ok")
    assert operators(harness.load(path)) == {"Conv": 3}


def test_the_command_takes_options(tmp_path):
    harness.save(CASES["shared_conv_weight"].model(), tmp_path / "model.onnx")
    result = transform_command(tmp_path / "model.onnx", "fuse", "--option", "fuse.without=fold_batch_norm")
    assert "nodes: 5 -> 5" in result.stdout


def test_the_command_writes_nothing_that_is_wrong(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text(
        "def f(model):\n    model.graph[-1].op_type = 'Abs'\n    return model\n"
    )
    harness.save(small(), "model.onnx")
    result = transform_command("model.onnx", "mine:f", "-o", "out.onnx", "--check")
    assert (result.exit_code, "check: wrong" in result.stdout) == (1, True)
    assert not (tmp_path / "out.onnx").exists()
