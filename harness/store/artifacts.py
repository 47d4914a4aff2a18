"""Files under the hash of their content. A weight is stored once, however many models hold it."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, BinaryIO, Literal

from pydantic import AfterValidator, BaseModel, Field, StringConstraints, ValidationError

from harness.errors import InputError
from harness.files import replacing
from harness.store.folder import ARTIFACTS, set_aside, untracked

Span = tuple[int, int]  # offset, length
Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]

# Bounds the memory that storing, sending and reading back take.
CHUNK_BYTES = 32 * 2**20
Extent = Annotated[int, Field(ge=0, le=2 * CHUNK_BYTES)]


class MissingArtifactError(Exception):
    """It was never stored, has been collected, or was damaged and has been set aside."""


def _stays_inside(name: str) -> str:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError("leads outside its folder")
    return name


class StoredFile(BaseModel):
    name: Annotated[str, AfterValidator(_stays_inside)]
    pieces: list[tuple[Digest, Extent, Extent]]  # chunk, offset in the chunk, length


class Manifest(BaseModel):
    version: Literal[1] = 1
    files: list[StoredFile]

    @property
    def chunks(self) -> set[str]:
        return {chunk for file in self.files for chunk, _, _ in file.pieces}

    @property
    def size(self) -> int:
        return sum(length for file in self.files for _, _, length in file.pieces)


class Artifacts:
    """The digest of one file is its SHA-256; that of several covers their names and hashes."""

    def __init__(self, results: Path) -> None:
        self.results = results
        self.folder = results / ARTIFACTS

    def put(self, files: Mapping[str, Path], shared: Mapping[str, Iterable[Span]] | None = None) -> str:
        """Store files by name, the main one first. `shared` marks spans that other files may hold too."""
        untracked(self.results, ARTIFACTS)
        stored = [self._put_file(name, path, (shared or {}).get(name, ())) for name, path in files.items()]
        digest = _digest({file.name: file_hash for file, file_hash in stored})
        self.put_manifest(digest, Manifest(files=[file for file, _ in stored]))
        return digest

    def checkout(self, digest: str, folder: Path) -> Path:
        """Write an artifact's exact bytes under `folder`, and return its main file."""
        manifest = self.manifest(digest)

        def create(name: str) -> BinaryIO:
            (folder / digest / name).parent.mkdir(parents=True, exist_ok=True)
            return (folder / digest / name).open("wb")

        self._assemble(digest, manifest, create)
        return folder / digest / manifest.files[0].name

    def is_whole(self, digest: str) -> bool:
        """Whether `checkout` would succeed. What is damaged is set aside."""
        try:
            self._assemble(digest, self.manifest(digest), _discarding)
        except MissingArtifactError:
            return False
        return True

    def manifest(self, digest: str) -> Manifest:
        path = self.manifest_path(digest)
        try:
            return Manifest.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            raise MissingArtifactError(f"artifact {digest[:12]} is not in {self.folder}") from None
        except ValidationError as error:
            fault = error.errors()[0]
            if fault["loc"] == ("version",) and isinstance(fault["input"], int) and fault["input"] > 1:
                raise InputError(f"{path}: written by a later release; upgrade harness") from None
            set_aside(self.results, path, fault["msg"])
            raise MissingArtifactError(f"artifact {digest[:12]} was damaged") from None

    def put_manifest(self, digest: str, manifest: Manifest) -> None:
        with replacing(self.manifest_path(digest)) as draft:
            draft.write_text(manifest.model_dump_json(), encoding="utf-8")

    def lacking(self, chunks: Iterable[str]) -> list[str]:
        """Those of `chunks` that are not here whole. The others count as just used."""
        untracked(self.results, ARTIFACTS)
        absent = []
        for name in chunks:
            path = self.chunk_path(name)
            if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == name:
                path.touch()
            else:
                absent.append(name)
        return absent

    def chunk(self, name: str) -> bytes:
        try:
            return self.chunk_path(name).read_bytes()
        except FileNotFoundError:
            raise MissingArtifactError(f"{self.chunk_path(name)} is missing") from None

    def put_chunk(self, data: bytes) -> str:
        name = hashlib.sha256(data).hexdigest()
        path = self.chunk_path(name)
        if path.exists() and path.read_bytes() != data:
            set_aside(self.results, path, "it does not match its hash")
        if not path.exists():
            with replacing(path) as draft:
                draft.write_bytes(data)
        return name

    def manifest_path(self, digest: str) -> Path:
        return self.folder / "manifests" / f"{Path(digest).name}.json"

    def chunk_path(self, name: str) -> Path:
        return self.folder / "chunks" / name[:2] / name

    def _put_file(self, name: str, path: Path, shared: Iterable[Span]) -> tuple[StoredFile, str]:
        """Each shared span becomes chunks of its own; what lies between them is packed together."""
        file_hash = hashlib.sha256()
        pieces: list[tuple[str, int, int]] = []
        packed = bytearray()
        waiting: list[int] = []

        def store_packed() -> None:
            chunk = self.put_chunk(bytes(packed))
            for index in waiting:
                pieces[index] = (chunk, *pieces[index][1:])
            packed.clear()
            waiting.clear()

        with path.open("rb") as file:
            for length, is_shared in _cuts(shared, os.fstat(file.fileno()).st_size):
                data = file.read(length)
                file_hash.update(data)
                if is_shared:
                    pieces.append((self.put_chunk(data), 0, len(data)))
                    continue
                waiting.append(len(pieces))
                pieces.append(("", len(packed), len(data)))
                packed += data
                if len(packed) >= CHUNK_BYTES:
                    store_packed()
        if waiting:
            store_packed()
        return StoredFile(name=name, pieces=pieces), file_hash.hexdigest()

    def _pieces(self, file: StoredFile) -> Iterator[bytes]:
        for chunk, offset, length in file.pieces:
            try:
                with self.chunk_path(chunk).open("rb") as source:
                    yield os.pread(source.fileno(), length, offset)
            except FileNotFoundError:
                raise MissingArtifactError(f"{self.chunk_path(chunk)} is missing") from None

    def _assemble(self, digest: str, manifest: Manifest, create: Callable[[str], BinaryIO]) -> None:
        hashes = {}
        for file in manifest.files:
            file_hash = hashlib.sha256()
            with create(file.name) as output:
                for piece in self._pieces(file):
                    file_hash.update(piece)
                    output.write(piece)
            hashes[file.name] = file_hash.hexdigest()
        if _digest(hashes) == digest:
            return
        chunks = [name for name in manifest.chunks if hashlib.sha256(self.chunk(name)).hexdigest() != name]
        for path in [self.chunk_path(name) for name in chunks] or [self.manifest_path(digest)]:
            set_aside(self.results, path, "it does not match its hash")
        raise MissingArtifactError(f"artifact {digest[:12]} was damaged")


def _discarding(name: str) -> BinaryIO:
    return Path(os.devnull).open("wb")


def _cuts(shared: Iterable[Span], size: int) -> Iterator[tuple[int, bool]]:
    """The lengths that tile a file, and whether each is part of a shared span."""
    at = 0
    for offset, length in [*sorted(set(shared)), (size, 0)]:
        if offset < at:
            continue
        for start, end, is_shared in ((at, offset, False), (offset, offset + length, True)):
            for first in range(start, end, CHUNK_BYTES):
                yield min(CHUNK_BYTES, end - first), is_shared
        at = offset + length


def _digest(hashes: Mapping[str, str]) -> str:
    if len(hashes) == 1:
        return next(iter(hashes.values()))
    return hashlib.sha256("".join(f"{each}  {name}\n" for name, each in hashes.items()).encode()).hexdigest()
