"""A user's folder with small models, a zoo and passes, and ways to run the harness on it."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import psutil

import harness
from tests.hard_cases import parse

PASSES = """
import ctypes, os, pathlib, time

def swap(model, old, new):
    for node in model.graph:
        if node.op_type == old:
            node.op_type = new
    return model

def renames(model):
    with open("calls.txt", "a") as log:
        log.write("renames\\n")
    model.graph.name = "renamed"
    return model

def spoils(model):
    return swap(model, "Relu", "Tanh")

def raises(model):
    raise KeyError("no such layer")

def crashes(model):
    ctypes.string_at(0)

def hangs(model):
    time.sleep(600)

def eats(model):
    hoard = b"x" * 2**29
    time.sleep(600)

def waits(model):
    pathlib.Path("waiting").write_text(str(os.getpid()))
    while pathlib.Path("hold").exists():
        time.sleep(0.02)
    return model
"""
QUICK = "case_seconds = 0.05\n"


def conv_model(seed=0, channels=8):
    rng = np.random.default_rng(seed)
    text = f"""g (float[batch, {channels}, 16, 16] x) => (float[batch, {channels}, 16, 16] y) {{
        c = Conv<pads = [1, 1, 1, 1]>(x, w)
        n = BatchNormalization(c, scale, bias, mean, var)
        y = Relu(n)
    }}"""
    vectors = {name: rng.uniform(0.5, 1.5, channels).astype("f") for name in ("scale", "bias", "mean", "var")}
    return parse(text, w=rng.standard_normal((channels, channels, 3, 3)).astype("f"), **vectors)


def make_project(folder, zoo, job=QUICK):
    harness.save(conv_model(), folder / "conv.onnx")
    (folder / "ours.py").write_text(PASSES)
    (folder / "modelzoo.toml").write_text(textwrap.dedent(zoo))
    (folder / "job.toml").write_text(job)
    return folder


def start(folder, *arguments, prefix=(), **variables):
    checkout = str(Path(harness.__file__).parents[1])
    return subprocess.Popen(
        [*prefix, sys.executable, "-P", "-m", "harness", *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": checkout} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    output, errors = process.communicate(timeout=240)
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def cli(folder, *arguments, **options):
    return finish(start(folder, *arguments, **options))


def rows_of(cases):
    return {(row["model"], row["variant"]): row for row in cases.iter_rows(named=True)}


def processes_in(folder):
    """Whatever a run starts inherits its working folder."""
    alive = psutil.process_iter(["cwd", "status", "cmdline"])
    return [each for each in alive if each.info["cwd"] and Path(each.info["cwd"]).is_relative_to(folder)]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return outcome


def waiting_pass(folder):
    """The process in which `ours:waits` is held up."""
    marker = folder / "waiting"
    pid = wait_for(lambda: marker.exists() and marker.read_text())
    marker.unlink()
    return psutil.Process(int(pid))
