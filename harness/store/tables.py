"""One versioned Parquet file."""

import hashlib
import io
import os
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from harness.errors import InputError
from harness.store.schema import FORMAT_VERSION, VERSION_KEY

# Parquet readers don't notice a flipped bit in a page, so the footer carries a hash of the file.
_HASH_KEY = "harness_sha256"
_BLANK_HASH = "0" * 64
_HASH_LABEL = b"sha256:"


class DamagedTableError(Exception):
    pass


def write_table(frame: pl.DataFrame, path: Path) -> None:
    buffer = io.BytesIO()
    metadata = {VERSION_KEY: str(FORMAT_VERSION), _HASH_KEY: _HASH_LABEL.decode() + _BLANK_HASH}
    frame.write_parquet(buffer, metadata=metadata, statistics=False)
    before, _, after = _split_at_hash(buffer.getvalue())
    with path.open("wb") as file:
        file.write(before + _hash(before, after) + after)
        file.flush()
        os.fsync(file.fileno())


def verified_bytes(path: Path) -> bytes:
    """A table's content. Raises DamagedTableError, or InputError if a later release wrote it."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise DamagedTableError(f"{path.name} is missing") from None
    before, stored, after = _split_at_hash(data)
    if stored != _hash(before, after):
        raise DamagedTableError(f"{path.name} does not match its checksum")
    version = int(pl.read_parquet_metadata(data)[VERSION_KEY])
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: format {version} is newer than this release reads; upgrade harness")
    return data


def parse_tables(
    contents: Sequence[bytes], schema: pl.Schema, columns: Sequence[str] | None = None
) -> pl.DataFrame:
    """The rows of several tables. Columns that an older table lacks are null."""
    scan = (
        pl.scan_parquet(list(contents), schema=schema, missing_columns="insert", extra_columns="ignore")
        if contents
        else pl.LazyFrame(schema=schema)
    )
    return scan.select(columns or schema.names()).collect(engine="in-memory")


def _split_at_hash(data: bytes) -> tuple[bytes, bytes, bytes]:
    start = data.rfind(_HASH_LABEL) + len(_HASH_LABEL)
    end = start + len(_BLANK_HASH)
    return data[:start], data[start:end], data[end:]


def _hash(before: bytes, after: bytes) -> bytes:
    return hashlib.sha256(before + after).hexdigest().encode()
