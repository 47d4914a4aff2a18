"""Environments that hold another release of onnxruntime, made on demand and cached."""

import importlib.metadata
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from harness.errors import InputError
from harness.files import cache_folder

_INSTALL_SECONDS = 900


def installed_version() -> str:
    import onnxruntime

    return str(onnxruntime.__version__)


def python_with(version: str | None, say: Callable[[str], None] = lambda _: None) -> Path | None:
    """The interpreter for `Subject.python`. None stands for this one."""
    if version is None or version == installed_version():
        return None
    # The version may come from a stored run, and goes into a path and a command.
    if not re.fullmatch(r"\d+\.\d+\.\d+[a-z0-9.]{0,30}", version):
        raise InputError(f"{version!r} is not an onnxruntime version; write it like 1.30.0")
    folder = cache_folder() / "environments" / f"onnxruntime-{version}-{sys.implementation.cache_tag}"
    python, ready = folder / "bin" / "python", folder / "ready"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (ready.exists() and python.exists()):
            say(f"installing onnxruntime {version} in {folder}")
            _install(version, folder, python)
            ready.touch()
    return python


def _install(version: str, folder: Path, python: Path) -> None:
    # The same flavour as ours, such as onnxruntime-gpu, or the providers would be missing.
    package = importlib.metadata.packages_distributions()["onnxruntime"][0]
    pip = [str(python), "-I", "-m", "pip", "--disable-pip-version-check"]
    steps = [
        [sys.executable, "-I", "-m", "venv", "--clear", str(folder)],
        [*pip, "install", "--only-binary=:all:", f"{package}=={version}"],
    ]
    try:
        for step in steps:
            subprocess.run(step, check=True, capture_output=True, text=True, timeout=_INSTALL_SECONDS)
    except subprocess.SubprocessError as error:
        shutil.rmtree(folder, ignore_errors=True)
        output = (error.stderr or error.stdout) if isinstance(error, subprocess.CalledProcessError) else error
        reason = str(output).strip().rpartition("\n")[2]
        raise InputError(f"cannot install onnxruntime {version}: {reason}") from None
