"""Which stored runs a name stands for, and which runs came before a run."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.errors import InputError
from harness.store.provenance import git
from harness.store.reading import read
from harness.store.schema import RUN
from harness.verdicts.records import Row

# CI names the branch that a pull request is aimed at in one of these.
_TARGET_VARIABLES = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME")
_SHORTEST_PREFIX = 4
_COLUMNS = [name for name in RUN if name not in ("zoo_models", "versions")]


@dataclass(frozen=True)
class Ancestor:
    run: Row
    on_trunk: bool  # False for work in progress: a branch past its merge base, or uncommitted changes.


class Runs:
    """The finished runs of a results folder, oldest first, and the repository that they belong to."""

    def __init__(self, results: Path) -> None:
        if not results.is_dir():
            raise InputError(f"{results}: no such results folder; `harness run` makes one")
        self.results = results
        self.all: list[Row] = read(results, "run", columns=_COLUMNS).sort("run").to_dicts()

    def zoo(self, run: Row) -> Path:
        """The run's zoo file. Results that were copied from elsewhere belong to the checkout we are in."""
        recorded = Path(os.path.normpath(self.results.resolve() / run["zoo"]))
        if not recorded.exists() and run["zoo_in_repository"]:
            root = git(Path.cwd(), "rev-parse", "--show-toplevel")
            if root and Path(root, run["zoo_in_repository"]).exists():
                return Path(root, run["zoo_in_repository"])
        return recorded

    @cached_property
    def repository(self) -> Path | None:
        folders = [self.zoo(run).parent for run in self.all[-1:]] + [self.results]
        roots = (git(folder, "rev-parse", "--show-toplevel") for folder in folders)
        return next((Path(root) for root in roots if root), None)

    def git(self, *arguments: str) -> str | None:
        return git(self.repository, *arguments) if self.repository else None

    def commit(self, name: str) -> str | None:
        return self.git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")

    def latest(self) -> Row:
        """The last run of the commit that is checked out or, if it has none, the last run of all."""
        if not self.all:
            raise InputError(f"{self.results} holds no finished run; `harness run` makes one")
        checked_out = self.commit("HEAD")
        return ([run for run in self.all if checked_out and run["commit"] == checked_out] or self.all)[-1]

    def named(self, name: str) -> list[Row]:
        """The runs of a run id, commit, branch or tag, oldest first."""
        if exact := [run for run in self.all if run["run"] == name]:
            return exact
        commit = self.commit(name) or self._stored_commit(name)
        runs = [run for run in self.all if commit and run["commit"] == commit]
        if runs:
            return [run for run in runs if not run["dirty"]] or runs
        if commit:
            measured = {run["commit"] for run in self.all}
            nearest = next((each for each in self._commits(commit) if each in measured), None)
            hint = f"; its nearest ancestor that has one is {nearest[:10]}" if nearest else ""
            raise InputError(f"{name} ({commit[:10]}) has no finished run in {self.results}{hint}")
        by_prefix = [run for run in self.all if len(name) >= _SHORTEST_PREFIX and run["run"].startswith(name)]
        if len(by_prefix) != 1:
            problem = "begins several run ids" if by_prefix else "is no commit, branch, tag or run id"
            raise InputError(f"{name!r} {problem} in {self.results}")
        return by_prefix

    def before(self, head: Row) -> list[Ancestor]:
        """The runs of the ancestors of `head`, and the earlier ones of its own commit, in commit order."""
        others = self._other_zoos(head)
        runs = [
            run
            for run in self.all
            if run["zoo"] not in others and (run["commit"] != head["commit"] or run["run"] < head["run"])
        ]
        outside_git = [Ancestor(run, True) for run in runs if not run["commit"] and run["run"] < head["run"]]
        if not head["commit"]:
            return outside_git
        visible = self._commits(head["commit"])
        place = {commit: index for index, commit in enumerate(reversed(visible))}
        refs = [ref for name in self._trunks for ref in (name, f"origin/{name}") if self.commit(ref)]
        past_merge_base = set(self._commits(head["commit"], "--not", *refs) if refs else [])
        known = [
            Ancestor(run, not run["dirty"] and (run["commit"] not in past_merge_base or self._of_trunk(run)))
            for run in sorted(
                (run for run in runs if run["commit"] in place), key=lambda r: place[r["commit"]]
            )
        ]
        hides_ancestry = not visible or self.git("rev-parse", "--is-shallow-repository") == "true"
        unseen = [run for run in runs if run["commit"] and run["commit"] not in place]
        return outside_git + (self._hidden(head, unseen) if hides_ancestry else []) + known

    def _hidden(self, head: Row, runs: list[Row]) -> list[Ancestor]:
        """Where git cannot tell: the stored runs of this branch and of the trunk, and the stored parents."""
        parents = {run["commit"]: run["parents"] or [] for run in [*runs, head]}
        depth = {head["commit"]: 0}
        pending = [head["commit"]]
        for commit in pending:
            for parent in parents.get(commit, ()):
                if parent not in depth:
                    depth[parent] = depth[commit] + 1
                    pending.append(parent)

        def is_earlier(run: Row) -> bool:
            related = self._of_trunk(run) or run["branch"] == head["branch"]
            return related and (run["committed"], run["run"]) < (head["committed"], head["run"])

        has_trunk = any(map(self._of_trunk, runs))
        chosen = [run for run in runs if run["commit"] in depth or is_earlier(run)]
        chosen.sort(key=lambda run: (run["committed"], -depth.get(run["commit"], len(depth))))
        return [Ancestor(run, not run["dirty"] and (self._of_trunk(run) or not has_trunk)) for run in chosen]

    @cached_property
    def _trunks(self) -> list[str]:
        """The branch that others are merged into or, where nothing says, its usual names."""
        remote = self.git("symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD") or ""
        named = next(filter(None, map(os.environ.get, _TARGET_VARIABLES)), remote.removeprefix("origin/"))
        return [named] if named else ["main", "master"]

    def _of_trunk(self, run: Row) -> bool:
        return run["branch"] in self._trunks

    def _commits(self, *revisions: str) -> list[str]:
        """Children before parents."""
        return (self.git("rev-list", "--date-order", *revisions, "--") or "").split()

    def _stored_commit(self, name: str) -> str | None:
        """What a name that git does not know, as in a shallow clone, meant to the stored runs."""
        if of_branch := [run for run in self.all if run["branch"] == name.removeprefix("origin/")]:
            return str(max(of_branch, key=lambda run: (run["committed"], run["run"]))["commit"])
        commits = {run["commit"] for run in self.all if (run["commit"] or "").startswith(name)}
        return commits.pop() if len(commits) == 1 and len(name) >= _SHORTEST_PREFIX else None

    def _other_zoos(self, head: Row) -> set[str]:
        """Zoos may share a results folder. One whose file has gone is this one, before it was moved."""
        zoos = {run["zoo"]: run for run in self.all}
        own = self.zoo(head)
        return {name for name, run in zoos.items() if self.zoo(run).exists() and self.zoo(run) != own}
