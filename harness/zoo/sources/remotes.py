"""The places that files are downloaded from."""

import io
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote, urlsplit

import httpx2
import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.utils.tqdm import tqdm

from harness.errors import InputError, describe
from harness.zoo.cache.shelf import OnProgress
from harness.zoo.lock import COMMIT_PATTERN
from harness.zoo.source_schema import Source

PAUSES_BEFORE_RETRY = (1.0, 4.0)
_SILENCE_SECONDS = 60


class NotOnHubError(InputError):
    """The hub answered, and does not have what was asked for."""


def hub_commit(source: Source) -> str:
    """The commit that the source's branch or tag is at now."""
    if source.revision and re.match(COMMIT_PATTERN, source.revision):
        return source.revision
    with _hub_errors(source.label):
        url = huggingface_hub.hf_hub_url(source.hub or "", source.file or "", revision=source.revision)
        commit = huggingface_hub.get_hf_file_metadata(url, retry_on_errors=True).commit_hash
    if not commit:
        raise InputError(f"cannot download {source.label}: the server is not a model hub")
    return commit


def from_hub(source: Source, commit: str, name: str, folder: Path, on_progress: OnProgress) -> None:
    """Download the file `name`, which is relative to the source's own file, into `folder`."""

    class Progress(tqdm):
        def __init__(self, **options: Any) -> None:
            # Xet storage opens a second bar, for the same file's compressed bytes.
            is_second = str(options.get("name")).endswith(".transfer")
            super().__init__(**options | {"file": io.StringIO(), "disable": is_second})  # type: ignore[no-untyped-call]

        def display(self, *_: Any, **__: Any) -> None:
            on_progress(int(self.n), int(self.total or 0))

    file = str(PurePosixPath(source.file or "").parent / name)
    with _hub_errors(f"{source.hub}/{file}"):
        # `local_dir` gives real files. The hub's own cache has links, and external data cannot be one.
        path = huggingface_hub.hf_hub_download(
            source.hub or "", file, revision=commit, local_dir=folder.with_name("hub"), tqdm_class=Progress
        )
    Path(path).rename(folder / name)


def from_url(source: Source, name: str | None, target: Path, on_progress: OnProgress) -> None:
    """Download the source's own file or, given a `name`, that file beside it."""
    parts = urlsplit(source.url or "")
    if name is not None:
        parts = parts._replace(path=f"{parts.path.rpartition('/')[0]}/{quote(name)}")
    url = parts.geturl()
    for pause in (*PAUSES_BEFORE_RETRY, None):
        try:
            return _stream(url, target, on_progress)
        except httpx2.HTTPStatusError as error:
            # The error's own text has the whole URL, with any token in it.
            cause = f"HTTP {error.response.status_code} {error.response.reason_phrase}"
            may_pass = error.response.is_server_error or error.response.status_code == 429
        except (httpx2.RequestError, httpx2.InvalidURL) as error:
            cause, may_pass = describe(error), isinstance(error, httpx2.TransportError)
        if pause is None or not may_pass:
            break
        time.sleep(pause)
    raise InputError(f"cannot download {Source(url=url).label}: {cause}")


def _stream(url: str, target: Path, on_progress: OnProgress) -> None:
    with httpx2.stream("GET", url, follow_redirects=True, timeout=_SILENCE_SECONDS) as response:
        response.raise_for_status()
        total = int(response.headers.get("content-length", 0))
        with target.open("wb") as file:
            for chunk in response.iter_bytes(2**20):
                file.write(chunk)
                on_progress(response.num_bytes_downloaded, total)


@contextmanager
def _hub_errors(label: str) -> Iterator[None]:
    try:
        yield
    except (OSError, httpx2.HTTPError, errors.HFValidationError) as error:
        # By status, since a mirror does not send the headers that tell the client what was missing.
        if isinstance(error, errors.HfHubHTTPError) and error.response.status_code == 404:
            raise NotOnHubError(f"cannot download {label}: no such repository, revision or file") from error
        raise InputError(f"cannot download {label}: {describe(error)}") from error
