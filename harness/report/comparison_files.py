"""A comparison as Markdown, JSON and JUnit."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

from harness.errors import Exit
from harness.report import comparison_words as words
from harness.report.units import printable
from harness.verdicts.records import CaseResult, Comparison, Outcome

JSON_VERSION = 1
# GitHub refuses a comment of more than 65,536 characters.
_MOST_CHARACTERS = {"changes": 20_000, "details": 25_000, "others": 15_000}
_HEADINGS = {
    Exit.FINE: "No regression",
    Exit.REGRESSION: "Regression",
    Exit.FAILED_WORK: "Not all was measured",
}
_JUNIT_TAGS = {Outcome.REGRESSED: "failure", Outcome.FAILED: "error", Outcome.INCONCLUSIVE: "skipped"}


def as_json(comparison: Comparison) -> str:
    heading = {"version": JSON_VERSION, "exit": comparison.exit, "counts": comparison.counts}
    content = heading | asdict(comparison) | {"notes": words.summary(comparison)}
    return json.dumps(_finite(content), indent=2)


def as_markdown(comparison: Comparison) -> str:
    """For a pull request's comment or a step summary: changes first, the rest folded away."""
    changed = [case for case in comparison.cases if case.outcome not in words.QUIET]
    others = [case for case in comparison.cases if case.outcome in words.QUIET]
    blocks = [f"## {_HEADINGS[comparison.exit]}", _code(words.title(comparison))]
    blocks.append(" ".join(words.summary(comparison)))
    if changed:
        explained = [
            "\n".join([f"**{_code(str(case.key))}**", *(f"- {_code(line)}" for line in lines)]) + "\n"
            for case in changed
            if (lines := words.details(case))
        ]
        blocks += [_table(changed, "changes"), _shortened(explained, "details")]
    if others:
        blocks += [f"<details><summary>{len(others)} unchanged or new</summary>", _table(others, "others")]
        blocks.append("</details>")
    return "\n\n".join(block.strip() for block in blocks if block) + "\n"


def as_junit(comparison: Comparison) -> str:
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", name="harness compare")
    for case in comparison.cases:
        name = " ".join(filter(None, case.key[1:]))
        test = ElementTree.SubElement(suite, "testcase", classname=_xml(case.model), name=_xml(name))
        lines = ["  ".join(filter(None, words.cells(case))), *words.details(case)]
        tag = _JUNIT_TAGS.get(case.outcome)
        attributes = {"message": _xml(words.headline(case))} if tag else {}
        ElementTree.SubElement(test, tag or "system-out", attributes).text = "\n".join(map(_xml, lines))
    if comparison.measured_nothing:
        test = ElementTree.SubElement(suite, "testcase", classname="harness", name="the run")
        ElementTree.SubElement(test, "error", message="nothing was measured")
    counted = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    suite.attrib.update({name: str(len(suite.findall(path))) for name, path in counted.items()})
    ElementTree.indent(suites)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(suites, encoding="unicode")}\n'


def _table(cases: Sequence[CaseResult], part: str) -> str:
    rows = [words.COLUMNS, ["---"] * len(words.COLUMNS)]
    for name, *rest in map(words.cells, cases):
        rows.append([_code(name).replace("|", "\\|"), *rest])
    return _shortened([f"| {' | '.join(row)} |" for row in rows], part)


def _shortened(lines: Sequence[str], part: str) -> str:
    room = _MOST_CHARACTERS[part]
    for count, line in enumerate(lines):
        if (room := room - len(line) - 1) < 0:
            return "\n".join([*lines[:count], "", f"And {len(lines) - count} more, which `--json` lists."])
    return "\n".join(lines)


def _code(text: str) -> str:
    """In a code span, nothing is a link, a tag, an image or a mention."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {printable(text)} {fence}" if "`" in text else f"`{printable(text)}`"


def _xml(text: str) -> str:
    return re.sub("[\ud800-\udfff\ufffe\uffff]", "\ufffd", printable(text))


def _finite(content: Any) -> Any:
    """JSON has no infinity."""
    if isinstance(content, dict):
        return {key: _finite(value) for key, value in content.items()}
    if isinstance(content, list):
        return [_finite(value) for value in content]
    return None if isinstance(content, float) and not math.isfinite(content) else content
