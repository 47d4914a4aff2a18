"""Where and from what a run was made: the commit, the machine, the code and the libraries."""

import hashlib
import os
import platform
import subprocess
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path

import psutil

import harness

_LIBRARIES = ("numpy", "onnx", "onnx-ir", "onnxscript", "polars", "protobuf", "ray")
# CI checks out a bare commit, and gives the branch in one of these.
_BRANCH_VARIABLES = ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME")
# Virtual machines often hide the CPU's model, but not the features that choose its kernels.
_KERNEL_FEATURES = ("avx2", "avx512f", "avx512_vnni", "avx_vnni", "amx_int8", "asimddp", "i8mm", "sve")


@dataclass(frozen=True)
class Checkout:
    """All empty outside git."""

    root: Path | None = None
    commit: str | None = None
    parents: list[str] = field(default_factory=list)
    branch: str | None = None
    dirty: bool | None = None
    committed: datetime | None = None
    subject: str | None = None


@dataclass(frozen=True)
class Machine:
    cpu: str
    features: str
    cores: int
    memory_bytes: int
    system: str
    onnxruntime: str
    providers: tuple[str, ...]

    @property
    def kind(self) -> str:
        """Equal for machines whose timings belong in one series. It has no host name in it."""
        return hashlib.sha256(repr((self.cpu, self.features, self.cores, self.system)).encode()).hexdigest()[
            :12
        ]


def git(folder: Path, *arguments: str) -> str | None:
    """What a git command prints, or None if it fails or there is no git."""
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *arguments], capture_output=True, encoding="utf-8", errors="replace"
        )
    except FileNotFoundError:
        return None
    return done.stdout.rstrip("\n") if done.returncode == 0 else None


def describe_checkout(folder: Path, results: Path) -> Checkout:
    """The commit that holds `folder`. It is dirty if a tracked file outside `results` has changed."""
    head = git(folder, "log", "-1", "--no-show-signature", "--format=%H%n%ct%n%s.")
    top = git(folder, "rev-parse", "--show-toplevel")
    if head is None or top is None:
        return Checkout()
    root = Path(top)
    commit, seconds, subject = head.split("\n", 2)
    # Unlike the log, the commit object names its parents in a shallow clone too.
    headers = (git(root, "cat-file", "commit", commit) or "").partition("\n\n")[0].split("\n")
    inside = results.resolve().is_relative_to(root) and results.resolve() != root
    paths = [".", f":(exclude,literal){results.resolve().relative_to(root)}"] if inside else []
    from_ci = next(filter(None, map(os.environ.get, _BRANCH_VARIABLES)), None)
    return Checkout(
        root=root,
        commit=commit,
        parents=[line.removeprefix("parent ") for line in headers if line.startswith("parent ")],
        branch=git(root, "branch", "--show-current") or from_ci,
        dirty=bool(git(root, "status", "--porcelain", "--untracked-files=no", "--", *paths)),
        committed=datetime.fromtimestamp(int(seconds), UTC),
        subject=subject.removesuffix("."),
    )


@cache
def this_machine() -> Machine:
    import onnxruntime

    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().partition("\n\n")[0].splitlines() if cpuinfo.exists() else []
    facts = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    flags = facts.get("flags", facts.get("Features", "")).split()
    generation = [facts[key] for key in ("cpu family", "model", "CPU part") if key in facts]
    return Machine(
        cpu=facts.get("model name") or platform.processor() or platform.machine(),
        features=" ".join(generation + [flag for flag in _KERNEL_FEATURES if flag in flags]),
        cores=len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1,
        memory_bytes=psutil.virtual_memory().total,
        system=f"{platform.system()} {platform.machine()}",
        onnxruntime=onnxruntime.__version__,
        providers=tuple(onnxruntime.get_available_providers()),
    )


@cache
def library_versions() -> dict[str, str]:
    versions = {name: metadata.version(name) for name in _LIBRARIES}
    return versions | {"onnxruntime": this_machine().onnxruntime, "python": platform.python_version()}


@cache
def code_digest() -> str:
    """A hash of the harness's own source."""
    package = Path(harness.__file__).parent
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        digest.update(path.relative_to(package).as_posix().encode() + b"\0" + path.read_bytes() + b"\0")
    return digest.hexdigest()
