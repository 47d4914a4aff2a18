"""Building a case as it was at another commit, in a temporary worktree."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import polars as pl

import harness
from harness.errors import InputError, describe
from harness.graph.loading import external_files, load
from harness.runtime.settings import Settings
from harness.verdicts.lineage import Runs
from harness.verdicts.records import Key, Row
from harness.zoo import load_zoo

# It runs with that commit's harness, where the repository holds the harness too, so it asks little of it.
_SCRIPT = """
import json, sys
from pathlib import Path
from harness.runner.rebuilding import rebuild
from harness.runtime.settings import Settings
zoo, results, output, model, variant, point, settings = json.load(sys.stdin)
settings = Settings(**settings | {"providers": tuple(settings["providers"])})
rebuild(Path(zoo), model, variant, Path(results), [point], [settings]).write_parquet(output)
"""


class CannotBuildError(Exception):
    """The commit gives no row for the case, not even a failed one."""


def build_at(runs: Runs, commit: str, run: Row, key: Key, settings: Settings) -> Row:
    """The case's row at `commit`, built and checked but not timed. `run` says where the zoo is."""
    if runs.repository is None or not runs.commit(commit) or not run["zoo_in_repository"]:
        raise CannotBuildError(f"commit {commit[:10]} is not in this clone")
    with _worktree(runs, commit) as tree:
        zoo, output = tree / run["zoo_in_repository"], tree.parent / "cases.parquet"
        try:
            _bring_untracked(runs, tree, zoo, key.model)
        except InputError as error:
            raise CannotBuildError(describe(error).replace(f"{tree}/", "")) from None
        files = [str(path) for path in (zoo, runs.results.absolute(), output)]
        done = subprocess.run(
            [sys.executable, "-P", "-c", _SCRIPT],
            input=json.dumps([*files, key.model, key.variant, key.sizes, asdict(settings)]),
            env=os.environ | {"PYTHONPATH": _import_path(runs.repository, tree)},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode:
            last_words = done.stderr.strip().rpartition("\n")[2].removeprefix("harness.errors.InputError: ")
            raise CannotBuildError(last_words.replace(f"{tree}/", "") or f"exit status {done.returncode}")
        row = pl.read_parquet(output).row(0, named=True)
    return row | {"commit": commit}


@contextmanager
def _worktree(runs: Runs, commit: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="harness-") as folder:
        tree = Path(folder).resolve() / "tree"
        no_hooks = ("-c", f"core.hooksPath={os.devnull}")
        try:
            if runs.git(*no_hooks, "worktree", "add", "--detach", str(tree), commit) is None:
                raise CannotBuildError(f"git cannot check out {commit[:10]}")
            yield tree
        finally:
            runs.git("worktree", "remove", "--force", str(tree))


def _bring_untracked(runs: Runs, tree: Path, zoo_path: Path, model: str) -> None:
    """Large files are often kept out of git. The checkout's copies are the only ones there are."""
    assert runs.repository is not None
    zoo = load_zoo(zoo_path)
    if model not in zoo.models:
        raise InputError(f"the zoo has no model {model!r}")
    entry, present = zoo.models[model], runs.repository / zoo.folder.relative_to(tree)
    names = [Path(zoo_path.with_suffix(".lock").name), *entry.feed_files(zoo.folder)]
    for path in (Path(source.path) for source in entry.source.chain if source.path):
        with suppress(InputError):  # If the build needs it, the build says what is wrong.
            names += [path, *(path.parent / name for name in external_files(load(present / path)))]
    for name in names:
        target = Path(os.path.normpath(zoo.folder / name))
        tracked = runs.git("--literal-pathspecs", "ls-files", "--", str(present / name))
        if (present / name).is_file() and not tracked and not target.exists():
            if not target.is_relative_to(tree):
                raise InputError(f"{name} lies outside the repository")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(present / name, target)


def _import_path(repository: Path, tree: Path) -> str:
    """Ours, with the worktree in the place of the checkout: its code is what changed between commits."""
    environments = {Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve()}
    folders = []
    for folder in (Path(entry).resolve() for entry in [*sys.path, str(Path(harness.__file__).parents[1])]):
        if not any(map(folder.is_relative_to, environments)):
            inside = folder.is_relative_to(repository) and (tree / folder.relative_to(repository)).exists()
            folders.append(tree / folder.relative_to(repository) if inside else folder)
    return os.pathsep.join(map(str, folders))
