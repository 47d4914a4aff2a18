"""The `.cm` file: a memory plan as JSON."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from harness.analysis.memory.plan import Plan
from harness.errors import InputError, describe
from harness.files import replacing

FORMAT = "harness memory plan"
VERSION = 1


def save_plan(plan: Plan, path: str | os.PathLike[str], files: Mapping[str, str] | None = None) -> None:
    """`files` holds the SHA-256 of each file that was exported with the plan, by its suffix."""
    content = {"format": FORMAT, "version": VERSION, "files": dict(files or {}), "plan": plan.fields()}
    with replacing(Path(path)) as draft:
        draft.write_text(json.dumps(content | {"sha256": _checksum(content)}) + "\n", encoding="utf-8")


def load_plan(path: str | os.PathLike[str]) -> Plan:
    return read_plan_file(Path(path))[0]


def read_plan_file(path: Path) -> tuple[Plan, dict[str, str]]:
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: cannot read a memory plan: {describe(error)}") from error
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path}: not a memory plan")
    if (version := content.get("version")) != VERSION:
        raise InputError(f"{path}: the plan has format version {version!r}, and this harness reads {VERSION}")
    if content.pop("sha256", None) != _checksum(content):
        raise InputError(f"{path}: the plan is damaged or was edited: its checksum does not match")
    try:
        return TypeAdapter(tuple[Plan, dict[str, str]]).validate_python(
            (content.get("plan"), content.get("files"))
        )
    except ValidationError as error:
        raise InputError(f"{path}: the plan is malformed: {describe(error)}") from error


def _checksum(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
