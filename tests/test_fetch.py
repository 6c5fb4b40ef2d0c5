"""`benchlib fetch`, against a local server that follows Zenodo's API."""

import hashlib
import io
import json
import socket
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import msgspec
import pytest

from benchlib import original
from benchlib.commands import cli
from benchlib.deposit import zenodo

RECORD = "/api/records/23808696"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, self.headers["User-Agent"]))
        status, body, length = self.server.replies.get(self.path, (404, b"", 0))
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)
        if length > len(body) and self.server.stalls:
            self.rfile.read()  # until the client gives up

    def log_message(self, *_):
        pass


class Zenodo(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.replies, self.seen, self.stalls = f"http://127.0.0.1:{self.server_port}", {}, [], False

    def reply(self, path, body=b"", status=200, length=None):
        self.replies[path] = (status, body, length or len(body))

    def publish(self, files, doi=original.DOI, **overrides):
        entries = []
        for key, data in files.items():
            self.reply(content(key), data)
            checksum, links = f"md5:{hashlib.md5(data).hexdigest()}", {"self": self.url + content(key)}
            entries.append({"key": key, "size": len(data), "checksum": checksum, "links": links} | overrides)
        self.reply(RECORD, json.dumps({"id": 23808696, "doi": doi, "files": entries}).encode())

    def fetch(self):
        return cli.main(["fetch", "--url", self.url])


def content(key):
    return f"{RECORD}/files/{quote(key, safe='')}/content"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHLIB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "earlier.txt").write_text("kept")
    with Zenodo() as zenodo_server:
        threading.Thread(target=zenodo_server.serve_forever, args=(0.01,), daemon=True).start()
        yield zenodo_server
        zenodo_server.shutdown()


@pytest.fixture
def fails(server, tmp_path, capsys):
    """Checks the message, and that nothing was written in or around the cache."""

    def check(message):
        assert server.fetch() == 1
        assert message in capsys.readouterr().err
        assert sorted(path.name for path in tmp_path.rglob("*")) == ["cache", "earlier.txt"]

    return check


def runs(keep=lambda run: True, **changes):
    """The committed figures, in the original's format."""
    lines = []
    for run, _ in original.read(original.FIGURES):
        fields = msgspec.structs.asdict(run) | changes
        disk = {name: fields.pop(name) for name in ("bytes", "complete")}
        disk["newline_terminated_lines"] = fields.pop("lines")
        lines += [json.dumps(fields | {"disk": disk}) + "\n"] * keep(run)
    return "".join(lines).encode()


def zipped(members):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return output.getvalue()


def tarred(members):
    """A member given as text is a symbolic link."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w:gz") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, str):
                info.type, info.linkname, data = tarfile.SYMTYPE, data, b""
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return output.getvalue()


ARCHIVES = pytest.mark.parametrize(("key", "pack"), [("all.zip", zipped), ("all.tar.gz", tarred)])


@ARCHIVES
def test_it_finds_the_runs_by_their_fields_and_names_those_that_are_absent(server, capsys, key, pack):
    members = {
        "cutoff/results/first.jsonl": runs(lambda run: not run.framework.startswith("nat")),
        "cutoff/results/with-core-fix/runs.jsonl": runs(),
        "runaway/runs.jsonl": b'{"run_id": "nat-chat-stream-drop-run1", "steps": 9}\n',
        "double-exec/runs.jsonl": runs(run_id="another-benchmark", mode="replay"),
        "logs/broken.jsonl": b"\xff not JSON\n",
    }
    server.publish({key: pack(members), "notes/read me.txt": b"text"})
    assert server.fetch() == 0
    output = capsys.readouterr().out
    assert "confirms 64 of them and lacks 12" in output and output.count("\n  nat-") == 12
    assert all(agent.startswith("cutoff-study/") for _, agent in server.seen)

    server.seen.clear()
    frame, source = original.published()
    assert len(frame) == 76 and "confirms 64 of them and lacks 12" in source
    assert server.fetch() == 0
    assert not server.seen


def test_the_published_file_confirms_every_run(server, shared, capsys):
    server.publish({"runs.jsonl": (shared / "published" / "runs.jsonl").read_bytes()})
    assert server.fetch() == 0
    assert "confirms 76 of them." in capsys.readouterr().out


def test_other_figures_are_reported(server, capsys):
    server.publish({"runs.jsonl": runs().replace(b"866", b"867")})
    assert server.fetch() == 1
    assert "Other figures:\n  langgraph" in capsys.readouterr().out
    assert "confirms 64 of them and gives other figures for 12" in original.published()[1]


def test_a_deposit_without_the_runs_is_not_a_success(server, capsys):
    server.publish({"paper.pdf": b"%PDF"})
    assert server.fetch() == 1
    assert "lacks 76" in capsys.readouterr().out


def test_a_damaged_cache_does_not_stop_the_study(server, capsys):
    server.publish({"runs.jsonl": runs()})
    assert server.fetch() == 0
    (zenodo.cached_at(original.DOI) / "files" / "runs.jsonl").write_bytes(runs()[:-50])
    assert "cannot be read" in original.published()[1]
    assert server.fetch() == 1
    assert "delete" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"body": b"0123456780"}, "does not match its checksum"),
        ({"body": b"01234", "length": 10}, "interrupted"),
        ({"body": b"0123456789" * 9}, "larger than its record says"),
        ({"status": 429}, "rate-limited"),
        ({"status": 403}, "refused (HTTP 403)"),
        ({"status": 503}, "HTTP 503"),
    ],
)
def test_a_failed_download_leaves_the_cache_as_it_was_and_can_be_retried(server, fails, reply, message):
    files = {"runs.jsonl": runs(), "second.bin": b"0123456789"}
    server.publish(files)
    server.reply(content("second.bin"), **reply)
    fails(message)
    server.publish(files)
    assert server.fetch() == 0


def test_a_stalled_download_ends(server, fails, monkeypatch):
    monkeypatch.setattr(zenodo, "TIMEOUT_SECONDS", 0.3)
    server.stalls = True
    server.reply(RECORD, b"{", length=10)
    fails("timed out")


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"status": 429}, "rate-limited"),
        ({"status": 404}, "HTTP 404"),
        ({"body": b"<html>Maintenance</html>"}, "did not answer with a Zenodo record"),
        ({"body": b" " * (zenodo.MAX_LISTING_BYTES + 1)}, "more than a record's listing"),
    ],
)
def test_a_failed_listing(server, fails, reply, message):
    server.reply(RECORD, **reply)
    fails(message)


def test_a_refused_connection(server, fails):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        server.url = f"http://127.0.0.1:{unlistening.getsockname()[1]}"
        fails("could not start")


@pytest.mark.parametrize(
    ("files", "overrides", "message"),
    [
        ({"a": b"a"}, {"doi": "10.5281/zenodo.1"}, "describes '10.5281/zenodo.1'"),
        ({}, {}, "lists no files"),
        ({"a": b"a"}, {"size": 2**40}, "the limit is"),
        ({"a": b"a"}, {"checksum": ""}, "checksum"),
        ({"../../../a": b"a"}, {}, "not a path inside"),
        ({"a.zip": b"not a zip"}, {}, "cannot unpack 'a.zip'"),
        ({"a.tgz": tarred({"a": b"a" * 9999})[:40]}, {}, "cannot unpack 'a.tgz'"),
    ],
)
def test_a_record_that_is_not_what_it_should_be(server, fails, files, overrides, message):
    server.publish(files, **overrides)
    fails(message)


def test_a_link_to_another_server_is_not_followed(server, fails):
    with Zenodo() as other:
        server.publish({"a": b"a"}, links={"self": f"{other.url}/a"})
        fails("another server")


@ARCHIVES
@pytest.mark.parametrize("name", ["../../../../../escaped", "a/../../../../../../escaped", "{tmp}/escaped"])
def test_an_archive_cannot_write_outside_its_folder(server, fails, tmp_path, key, pack, name):
    server.publish({key: pack({"fine": b"a", name.format(tmp=tmp_path): b"a"})})
    fails("not a path inside")


def test_an_archive_makes_no_links(server, tmp_path):
    server.publish({"all.tgz": tarred({"link": str(tmp_path), "link/runs.jsonl": runs()})})
    assert server.fetch() == 0
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]
    assert not any(path.is_symlink() for path in tmp_path.rglob("*"))


@ARCHIVES
@pytest.mark.parametrize(("limit", "value"), [("MAX_UNPACKED_BYTES", 2500), ("MAX_MEMBERS", 2)])
def test_unpacking_is_bounded(server, fails, monkeypatch, key, pack, limit, value):
    monkeypatch.setattr(zenodo, limit, value)
    server.publish({key: pack({name: bytes(1000) for name in "abc"})})
    fails("unpacks to")
