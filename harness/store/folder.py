"""What lies where in a results folder."""

import secrets
import sys
from pathlib import Path

RUNS = "runs"  # Finished runs only.
PENDING = "pending"
ARTIFACTS = "artifacts"
CACHE = "cache"
SCRATCH = "scratch"
DAMAGED = "damaged"


def results_folder(results: Path | None, zoo: Path) -> Path:
    return results or zoo.parent / "results"


def untracked(results: Path, name: str) -> Path:
    """A subfolder that git ignores, whatever the user's own .gitignore says."""
    folder = results / name
    if not (ignore := folder / ".gitignore").exists():
        folder.mkdir(parents=True, exist_ok=True)
        ignore.write_text("*\n")
    return folder


def set_aside(results: Path, path: Path, cause: str) -> None:
    """Move something damaged out of the way, and say so. Nothing is deleted."""
    try:
        place = path.rename(untracked(results, DAMAGED) / f"{path.name}.{secrets.token_hex(3)}")
        outcome = f"moved to {place}"
    except OSError as error:
        outcome = f"left out, but could not be moved: {error.strerror}"
    print(f"warning: {path} is damaged ({cause}); {outcome}", file=sys.stderr)
