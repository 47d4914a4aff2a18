"""Each case's default baseline, found by replaying the runs of a commit's ancestors.

Nothing records where a baseline is. So results merge by copying files, and every branch has its own.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

import polars as pl

from harness.store.comparisons import latest_of_each_run, read_comparisons
from harness.store.figures import FIGURES
from harness.store.reading import read
from harness.verdicts.acceptances import Acceptance, acceptances_path, read_acceptances
from harness.verdicts.lineage import Ancestor, Runs
from harness.verdicts.records import Key, Outcome, Row

_CASE_COLUMNS = [
    *("run", "commit", "dirty", "family", *Key._fields, "status", "failed", "stage", "cause", "note", "gate"),
    *("passes", "threads", "optimization", "providers", "source", "artifact", "feeds", "onnxruntime"),
    *("machine", "cpu", "lossy", *(figure.name for figure in FIGURES)),
]


class StoredCases:
    """The cases of some runs, turned into rows one run at a time."""

    def __init__(self, results: Path, runs: Sequence[str]) -> None:
        self._results = results
        self._frames = read(results, "cases", runs, _CASE_COLUMNS).partition_by("run", as_dict=True)

    def of(self, run: Row) -> dict[Key, Row]:
        frame = self._frames.get((run["run"],), pl.DataFrame())
        return {Key.of(row): row for row in frame.iter_rows(named=True)}

    def zoo_models(self, run: Row) -> set[str]:
        return set(read(self._results, "run", [run["run"]], ["zoo_models"])["zoo_models"].explode())


@dataclass
class Standing:
    """Where a case stands after some runs."""

    last: Row
    baseline: Row | None = None
    place: int = -1  # Of the baseline's run among the ancestors.
    baseline_on_trunk: bool = False
    seen_on_trunk: bool = False
    jobs: set[str] = field(default_factory=set)  # Those that are expected to run it.
    excuse: Acceptance | None = None  # For its present failure.
    lost: bool = False  # It was red against a run that has gone since, and so has no baseline.


@dataclass(frozen=True)
class Matched:
    """A case of one run, and what it is to be judged against."""

    key: Key
    head: Row | None  # None: it has been removed.
    base: Row | None
    last: Row | None = None  # In the run before.
    acceptance: Acceptance | None = None
    lost: bool = False


class Ledger:
    def __init__(
        self, cases: StoredCases, acceptances: Sequence[Acceptance] = (), red: Container[tuple[str, ...]] = ()
    ) -> None:
        """`red` holds the run and key of each regression that was ever reported."""
        self._red = red
        self.standings: dict[Key, Standing] = {}
        self._cases = cases
        self._places: dict[str, int] = {}
        self._has_trunk = False
        # Each counts once: bytes that were accepted, fixed and brought back are a new regression.
        self._unspent: dict[Key, list[Acceptance]] = defaultdict(list)
        for acceptance in acceptances:
            self._unspent[acceptance.key].append(acceptance)

    def match(self, run: Row) -> list[Matched]:
        """A run's cases and those that it should have had, each with its baseline."""
        rows = self._cases.of(run)
        gone = self._gone(run, rows)
        renamed = self._resettled(run, rows, gone)
        matched = []
        for key in [*rows, *(key for key in gone if key not in renamed.values())]:
            standing = self.standings.get(key) or self.standings.get(renamed.get(key, key))
            base, last = (standing.baseline, standing.last) if standing else (None, None)
            lost = base is None and (bool(standing and standing.lost) or (run["run"], *key) in self._red)
            acceptance = self._covering(run, key, rows.get(key))
            matched.append(Matched(key, rows.get(key), base, last, acceptance, lost))
        return matched

    def record(self, ancestor: Ancestor, improved_on: Mapping[Key, str]) -> None:
        """Take in the next run. `improved_on` has its confirmed improvements, with the run that each beat."""
        run, rows = ancestor.run, self._cases.of(ancestor.run)
        self._places[run["run"]] = len(self._places)
        self._has_trunk |= ancestor.on_trunk
        gone = self._gone(run, rows)
        for new, old in self._resettled(run, rows, gone).items():
            self.standings.setdefault(new, replace(self.standings[old], jobs=set()))
            self._retire(old, run["job"] if gone.pop(old) else None)
        for key, still_in_zoo in gone.items():
            if acceptance := self._covering(run, key, None):
                self._retire(key, run["job"] if still_in_zoo else None)
                if key not in self.standings:
                    self._unspent[key].remove(acceptance)
        for key, row in rows.items():
            self._record_case(ancestor, key, row, improved_on.get(key))

    def _record_case(self, ancestor: Ancestor, key: Key, row: Row, beaten_run: str | None) -> None:
        standing = self.standings.get(key) or self.standings.setdefault(key, Standing(row))
        standing.last = row
        standing.jobs.add(ancestor.run["job"])
        standing.seen_on_trunk |= ancestor.on_trunk
        acceptance = self._covering(ancestor.run, key, row)
        if row["failed"]:
            standing.excuse = acceptance or standing.excuse
            return
        for spent in (acceptance, standing.excuse):
            if spent is not None and spent in self._unspent[key]:
                self._unspent[key].remove(spent)
        standing.excuse = None
        base = standing.baseline
        standing.lost = base is None and (standing.lost or (row["run"], *key) in self._red)
        if standing.lost and not acceptance:
            return
        if base is None or acceptance or self._advances(standing, ancestor, beaten_run):
            standing.baseline, standing.place = row, self._places[row["run"]]
            standing.baseline_on_trunk = ancestor.on_trunk
        elif base["artifact"] == row["artifact"]:
            # Else a figure that is newer than the baseline would never be gated.
            base.update({each.name: row[each.name] for each in FIGURES if base[each.name] is None})

    def _advances(self, standing: Standing, ancestor: Ancestor, beaten_run: str | None) -> bool:
        if beaten_run is None or ancestor.run["dirty"]:
            return False
        # To beat an older baseline, as a merged branch did, is not to beat the present one.
        beat_the_present = self._places.get(beaten_run, standing.place) >= standing.place
        return beat_the_present and (ancestor.on_trunk or not standing.baseline_on_trunk)

    def _covering(self, run: Row, key: Key, row: Row | None) -> Acceptance | None:
        return next((each for each in self._unspent.get(key, ()) if each.covers(run["run"], row)), None)

    def _gone(self, run: Row, rows: Mapping[Key, Row]) -> dict[Key, bool]:
        """The cases that a run lacks and was not told to leave out: is the model still in the zoo?"""
        expected = [
            key
            for key, standing in self.standings.items()
            if key not in rows
            and (standing.seen_on_trunk or not self._has_trunk)
            and _was_asked_for(run, standing.last)
        ]
        in_zoo = self._cases.zoo_models(run) if expected else set()
        return {
            key: key.model in in_zoo
            for key in expected
            if key.model not in in_zoo or run["job"] in self.standings[key].jobs
        }

    def _resettled(self, run: Row, rows: Mapping[Key, Row], gone: Mapping[Key, bool]) -> dict[Key, Key]:
        """New keys for old, where a case's only change is that one setting took the place of another."""
        if not gone:
            return {}
        old, new = defaultdict(list), defaultdict(list)
        for key in gone:
            old[key[:3]].append(key)
        for key in rows:
            if key not in self.standings or run["job"] not in self.standings[key].jobs:
                new[key[:3]].append(key)
        return {new[case][0]: old[case][0] for case in old if len(old[case]) == len(new[case]) == 1}

    def _retire(self, key: Key, job: str | None) -> None:
        """Stop expecting a case of one job or, given None, of any."""
        jobs = self.standings[key].jobs
        jobs -= jobs.copy() if job is None else {job}
        if not jobs:
            del self.standings[key]


def _was_asked_for(run: Row, case: Row) -> bool:
    """Whether a run's --family and --model, if it had any, take in a case."""
    families, patterns = run["only_families"] or [], run["only_models"] or []
    named = case["model"] in patterns or any(fnmatchcase(case["model"], pattern) for pattern in patterns)
    return named or case["family"] in families or not (families or patterns)


def replay(runs: Runs, ancestors: Sequence[Ancestor], head: Row, comparisons: pl.DataFrame) -> Ledger:
    """The ledger after `ancestors`, ready to match `head`."""
    improved_on: dict[str, dict[Key, str]] = defaultdict(dict)
    for row in latest_of_each_run(comparisons).filter("advances").iter_rows(named=True):
        improved_on[row["head_run"]][Key.of(row)] = row["base_run"]
    ids = sorted({head["run"], *(ancestor.run["run"] for ancestor in ancestors)})
    regressed = comparisons.filter(pl.col("base").is_null(), outcome=Outcome.REGRESSED.value)
    red = set(regressed.select("head_run", *Key._fields).rows())
    ledger = Ledger(StoredCases(runs.results, ids), read_acceptances(acceptances_path(runs.zoo(head))), red)
    for ancestor in ancestors:
        ledger.record(ancestor, improved_on[ancestor.run["run"]])
    return ledger


def protected_artifacts(results: Path) -> set[str]:
    """The models and feeds that are accepted, or are a baseline at the last run of any branch."""
    return {digest for digest in _protected(results) if digest}


def _protected(results: Path) -> Iterator[str | None]:
    runs, comparisons = Runs(results), read_comparisons(results)
    for tip in {(run["zoo"], run["branch"]): run for run in runs.all}.values():
        ledger = replay(runs, runs.before(tip), tip, comparisons)
        # Those for the next run are among these: the tip's own baselines, and the tip where it replaces them.
        improved = comparisons.filter("advances", head_run=tip["run"]).select(Key._fields).rows()
        rows = [standing.baseline for standing in ledger.standings.values()]
        rows += [
            each.head
            for each in ledger.match(tip)
            if not each.base or each.acceptance or each.key in improved
        ]
        yield from (row[name] for row in rows if row for name in ("artifact", "feeds"))
        for acceptance in read_acceptances(acceptances_path(runs.zoo(tip))):
            yield from (acceptance.artifact, acceptance.feeds)
