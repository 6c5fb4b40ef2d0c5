"""Download a Zenodo record into the cache: whole, checked and unpacked, or not at all."""

import io
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from importlib.metadata import version
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from typing import IO, Annotated, Any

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


class _CappedFile(io.FileIO):
    """pooch sets no bound on a download."""

    def __init__(self, path: str, room: int, complaint: str) -> None:
        super().__init__(path, "w")
        self.room, self.complaint = room, complaint

    def write(self, data: Any) -> int:
        if self.tell() + len(data) > self.room:
            raise BenchError(self.complaint)
        return super().write(data)


def cached_at(doi: str) -> Path:
    return cache() / f"zenodo-{_record_id(doi)}"


def fetch(doi: str, base_url: str = URL) -> Path:
    """The record's folder. A version DOI names fixed files, so a cached record needs no request."""
    folder = cached_at(doi)
    if folder.is_dir():
        return folder
    if not base_url.startswith(("http://", "https://")):
        raise UsageError(f"{base_url!r} is not an http:// or https:// address")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".fetch-", dir=folder.parent) as scratch:
        draft = Path(scratch, "record")
        downloads = [
            _download(file.links.self, _inside(draft / "files", file.key), file.size, file.checksum)
            for file in _list_files(doi, base_url.rstrip("/"), Path(scratch, "listing"))
        ]
        _unpack(downloads, draft)
        if not folder.is_dir():  # another fetch may have finished first
            draft.rename(folder)
    return folder


def _record_id(doi: str) -> str:
    return doi.rpartition(".")[2]


def _list_files(doi: str, base_url: str, target: Path) -> list[_File]:
    url = f"{base_url}/api/records/{_record_id(doi)}"
    try:
        listing = msgspec.json.decode(_download(url, target, MAX_LISTING_BYTES).read_bytes(), type=_Listing)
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


def _download(url: str, target: Path, limit: int, checksum: str | None = None) -> Path:
    import pooch  # the original's figures need this module, but not the network

    def capped(url: str, path: str, _: object) -> None:
        # Zenodo has refused and throttled libraries' stock user agents.
        headers = {"User-Agent": f"cutoff-study/{version('cutoff-study')}"}
        excess = "is larger than its record says" if checksum else "sent more than a record's listing"
        with _CappedFile(path, limit, f"{url} {excess}") as file:
            pooch.HTTPDownloader(headers=headers, timeout=TIMEOUT_SECONDS, chunk_size=2**16)(url, file, None)

    pooch.get_logger().setLevel("WARNING")  # it would name the scratch folder
    try:
        return Path(pooch.retrieve(url, checksum, target.name, target.parent, downloader=capped))
    except OSError as error:  # the errors of requests are OSErrors
        status = getattr(getattr(error, "response", None), "status_code", 200)
        if status == 429:
            raise BenchError(f"{url} is rate-limited (HTTP 429). Try again in a few minutes.") from error
        if status >= 400:
            raise BenchError(f"{url} was refused (HTTP {status})") from error
        raise BenchError(f"the download of {url} could not start or was interrupted: {error}") from error
    except ValueError as error:
        raise BenchError(f"{url} is corrupt: it does not match its checksum. Try again.") from error


def _unpack(downloads: list[Path], record: Path) -> None:
    """pooch's own unpackers have no bounds, and make links. Here none is made, so none can lead out."""
    total = count = 0
    for archive in downloads:
        folder = record / "unpacked" / archive.relative_to(record / "files")
        try:
            for name, size, source in _members(archive):
                total, count = total + size, count + 1
                if count > MAX_MEMBERS or total > MAX_UNPACKED_BYTES:
                    raise BenchError(
                        f"the record unpacks to over {MAX_MEMBERS:,} files or {MAX_UNPACKED_BYTES:,} bytes"
                    )
                with source, _inside(folder, name).open("wb") as file:
                    shutil.copyfileobj(source, file)
        except _DAMAGED as error:
            raise BenchError(f"cannot unpack {archive.name!r}: {error}") from error


def _members(path: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    """The regular files of an archive. Neither library reads past the size that a member declares."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zipped:
            yield from (
                (one.filename, one.file_size, zipped.open(one))
                for one in zipped.infolist()
                if not one.is_dir()
            )
    elif path.name.lower().endswith(_TAR_SUFFIXES):
        with tarfile.open(path) as tar:
            for member in tar:
                if member.isfile() and (source := tar.extractfile(member)):
                    yield member.name, member.size, source


def _inside(folder: Path, name: str) -> Path:
    """Where a name chosen by the server goes, with its folders made."""
    relative = PurePosixPath(name)
    if relative.is_absolute() or ".." in relative.parts or not relative.parts or "\0" in name:
        raise BenchError(f"the record holds {name!r}, which is not a path inside its folder")
    (folder / relative).parent.mkdir(parents=True, exist_ok=True)
    return folder / relative
