"""Download a Zenodo record into the cache: whole, checked and unpacked, or not at all."""

import io
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from typing import IO, Annotated

import msgspec

from benchlib.errors import BenchError, UsageError
from benchlib.paths import cache

URL = "https://zenodo.org"
TIMEOUT_SECONDS = 30
MAX_LISTING_BYTES = 4 * 2**20
MAX_DOWNLOAD_BYTES = 256 * 2**20
MAX_UNPACKED_BYTES = 2**30
MAX_MEMBERS = 20_000

_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_DAMAGED = (zipfile.BadZipFile, tarfile.TarError, zlib.error, LZMAError, EOFError, RuntimeError, OSError)


class _Links(msgspec.Struct):
    self: str


class _File(msgspec.Struct):
    key: str
    size: Annotated[int, msgspec.Meta(ge=0)]
    checksum: Annotated[str, msgspec.Meta(pattern="^md5:[0-9a-f]{32}$")]
    links: _Links


class _Listing(msgspec.Struct):
    doi: str
    files: list[_File]


@dataclass
class _Capped:
    """A file that takes only so many more bytes."""

    file: IO[bytes]
    room: int
    complaint: str

    def write(self, data: bytes) -> int:
        self.room -= len(data)
        if self.room < 0:
            raise BenchError(self.complaint)
        return self.file.write(data)

    def flush(self) -> None:
        self.file.flush()


def cached_at(doi: str) -> Path:
    return cache() / f"zenodo-{_record_id(doi)}"


def fetch(doi: str, base_url: str = URL) -> Path:
    """The record's folder. A version DOI names fixed files, so a cached record needs no request."""
    folder = cached_at(doi)
    if folder.is_dir():
        return folder
    if not base_url.startswith(("http://", "https://")):
        raise UsageError(f"{base_url!r} is not an http:// or https:// address")
    files = _list_files(doi, base_url.rstrip("/"))
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".fetch-", dir=folder.parent) as scratch:
        draft = Path(scratch, "record")
        _unpack([_retrieve(file, draft / "files") for file in files], draft)
        if not folder.is_dir():  # another fetch may have finished first
            draft.rename(folder)
    return folder


def _record_id(doi: str) -> str:
    return doi.rpartition(".")[2]


def _list_files(doi: str, base_url: str) -> list[_File]:
    url, body = f"{base_url}/api/records/{_record_id(doi)}", io.BytesIO()
    _download(url, _Capped(body, MAX_LISTING_BYTES, f"{url} sent more than a record's listing"))
    try:
        listing = msgspec.json.decode(body.getvalue(), type=_Listing)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise BenchError(f"{url} did not answer with a Zenodo record: {error}") from error
    if listing.doi != doi:
        raise BenchError(f"{url} describes {listing.doi!r}, not {doi}")
    if not listing.files:
        raise BenchError(f"{url} lists no files; access to the record may be restricted")
    if (total := sum(file.size for file in listing.files)) > MAX_DOWNLOAD_BYTES:
        raise BenchError(f"{url} lists {total:,} bytes of files; the limit is {MAX_DOWNLOAD_BYTES:,}")
    for file in listing.files:
        if not file.links.self.startswith(f"{base_url}/"):
            raise BenchError(f"{url} links {file.key!r} to another server: {file.links.self!r}")
    return listing.files


def _retrieve(file: _File, folder: Path) -> Path:
    import pooch  # `load` needs this module, but not the network

    def downloader(url: str, path: str, _: object) -> None:
        with Path(path).open("wb") as output:
            _download(url, _Capped(output, file.size, f"{file.key!r} is larger than its record says"))

    target = _inside(folder, file.key)
    pooch.get_logger().setLevel("WARNING")  # it would name the scratch folder
    try:
        pooch.retrieve(file.links.self, file.checksum, target.name, target.parent, downloader=downloader)
    except ValueError as error:
        raise BenchError(f"{file.key!r} is corrupt: it does not match its checksum. Try again.") from error
    return target


def _download(url: str, output: _Capped) -> None:
    import pooch

    # Zenodo has refused and throttled libraries' stock user agents.
    headers = {"User-Agent": f"cutoff-study/{version('cutoff-study')}"}
    try:
        pooch.HTTPDownloader(headers=headers, timeout=TIMEOUT_SECONDS, chunk_size=2**16)(url, output, None)
    except (OSError, ValueError) as error:  # the errors of requests are OSErrors
        status = getattr(getattr(error, "response", None), "status_code", 200)
        if status == 429:
            raise BenchError(f"{url} is rate-limited (HTTP 429). Try again in a few minutes.") from error
        if status >= 400:
            raise BenchError(f"{url} was refused (HTTP {status})") from error
        raise BenchError(f"the download of {url} could not start or was interrupted: {error}") from error


def _unpack(downloads: list[Path], record: Path) -> None:
    room, count = MAX_UNPACKED_BYTES, 0
    for archive in downloads:
        folder = record / "unpacked" / archive.relative_to(record / "files")
        try:
            for name, source in _members(archive):
                if (count := count + 1) > MAX_MEMBERS:
                    raise BenchError(f"the record unpacks to more than {MAX_MEMBERS:,} files")
                with source, _inside(folder, name).open("wb") as file:
                    output = _Capped(file, room, f"the record unpacks to over {MAX_UNPACKED_BYTES:,} bytes")
                    shutil.copyfileobj(source, output)
                    room = output.room
        except _DAMAGED as error:
            raise BenchError(f"cannot unpack {archive.name!r}: {error}") from error


def _members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """The regular files of an archive. No link is ever made, so none can lead out of the folder."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zipped:
            yield from ((info.filename, zipped.open(info)) for info in zipped.infolist() if not info.is_dir())
    elif path.name.lower().endswith(_TAR_SUFFIXES):
        with tarfile.open(path) as tar:
            for member in tar:
                if member.isfile() and (source := tar.extractfile(member)):
                    yield member.name, source


def _inside(folder: Path, name: str) -> Path:
    """Where a name chosen by the server goes, with its folders made."""
    relative = PurePosixPath(name)
    if relative.is_absolute() or ".." in relative.parts or not relative.parts or "\0" in name:
        raise BenchError(f"the record holds {name!r}, which is not a path inside its folder")
    (folder / relative).parent.mkdir(parents=True, exist_ok=True)
    return folder / relative
