"""Downloads, held to their pins and cached."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from harness.errors import InputError
from harness.graph.loading import external_files, load
from harness.zoo.cache.shelf import OnProgress, Shelf, file_hashes, open_shelf
from harness.zoo.lock import Pin
from harness.zoo.source_schema import Source, require_inside


def download_root(source: Source, pin: Pin | None, on_progress: OnProgress | None) -> tuple[Path, Pin]:
    """The file at the root of the source's chain of bases, as `pin` says or else as it is now."""
    root = source.chain[-1]
    # A base may be a checkpoint rather than an ONNX file.
    is_model = root is source or root.label.endswith(".onnx")
    with open_shelf("downloads", root.pin_key) as shelf:
        if pin and _main_name(root) in pin.sha256 and (folder := shelf.holding(pin.sha256)):
            return folder / _main_name(root), pin
        return _Download(root, shelf, on_progress or (lambda done, total: None), is_model).run(pin)


def download_once(source: Source) -> Path:
    """A file that has no pin: whichever version was downloaded first is used from then on."""
    with open_shelf("unpinned", source.pin_key) as shelf:
        if found := shelf.recall("first"):
            return found[0] / _main_name(source)
        path, _ = _Download(source, shelf, lambda done, total: None, is_model=False).run(None)
        shelf.remember("first", path.parent)
        return path


@dataclass(frozen=True)
class _Download:
    source: Source
    shelf: Shelf
    on_progress: OnProgress
    is_model: bool

    def run(self, pin: Pin | None) -> tuple[Path, Pin]:
        # Imported here, because a cached model needs no HTTP client.
        from harness.zoo.sources import remotes

        if not self.source.hub:
            return self._at(None, pin)
        if pin and pin.revision:
            try:
                return self._at(pin.revision, pin)
            except remotes.NotOnHubError:
                pass  # The history may have been squashed; the same bytes from another commit will do.
        commit = remotes.hub_commit(self.source)
        if not pin and (found := self.shelf.recall(commit)):
            return found[0] / _main_name(self.source), Pin(revision=commit, sha256=found[1])
        return self._at(commit, pin)

    def _at(self, commit: str | None, pin: Pin | None) -> tuple[Path, Pin]:
        main = _main_name(self.source)
        with self.shelf.drafting() as draft:
            self._get(main, commit, draft)
            others = [*self.source.beside, *(_data_files(draft / main) if self.is_model else [])]
            for name in sorted({self._inside(name) for name in others} - {main}):
                self._get(name, commit, draft)
            if self.is_model:
                self._require_model(draft / main)
            hashes = file_hashes(draft)
            if pin and hashes != pin.sha256:
                changed = min(name for name, _ in hashes.items() ^ pin.sha256.items())
                raise InputError(
                    f"{self.source.label}: {changed!r} is not the file that the lock pins; "
                    "if it was meant to change, run `harness lock`"
                )
            folder = self.shelf.keep(draft, hashes)
        if commit:
            self.shelf.remember(commit, folder)
        return folder / main, pin or Pin(revision=commit, sha256=hashes)

    def _get(self, name: str, commit: str | None, draft: Path) -> None:
        from harness.zoo.sources import remotes

        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        if commit:
            remotes.from_hub(self.source, commit, name, draft, self.on_progress)
        else:
            beside = None if name == _main_name(self.source) else name
            remotes.from_url(self.source, beside, draft / name, self.on_progress)

    def _inside(self, name: str) -> str:
        try:
            return require_inside(name)
        except ValueError as error:
            raise InputError(f"{self.source.label}: the external data file {error}") from error

    def _require_model(self, path: Path) -> None:
        """Otherwise a login page or an LFS pointer would be pinned."""
        try:
            load(path)
        except InputError as error:
            raise InputError(str(error).replace(str(path), self.source.label)) from error


def _main_name(source: Source) -> str:
    name = PurePosixPath(source.file or urlsplit(source.url or "").path).name
    return name if name.strip(".") and len(name.encode()) < 200 else "model.onnx"


def _data_files(path: Path) -> list[str]:
    try:
        return list(external_files(ir.from_proto(onnx.load(path, "protobuf", load_external_data=False))))
    except (DecodeError, ValueError, ir.serde.SerdeError):
        return []  # Loading it will name the fault.
