"""`benchlib servers` without a real server: the committed recordings, the failures, and --url."""

import argparse
import asyncio
import codecs
import gzip
import json
import re
import sys
import threading
from collections import Counter
from pathlib import Path

import msgspec
import numpy as np
import psutil
import pytest
from aiohttp import web

from benchlib.cases.endings import CONTROL, ENDINGS
from benchlib.cases.shapes import CLASSIC_STOP, REPORT
from benchlib.commands import notebook
from benchlib.commands import servers as command
from benchlib.errors import BenchError, UsageError
from benchlib.paths import DATA
from benchlib.runner.containment import confinement
from benchlib.servers import catalog, host, model, recordings
from benchlib.servers.endpoint import SMALL
from benchlib.servers.format import LIMIT, WHOLE
from benchlib.servers.matching import match, outline, played
from benchlib.servers.recordings import load_servers
from benchlib.wires import WIRES, wire_at
from benchlib.wires.questions import KEY_VARIABLES

SECRET = "sk-test-0123456789abcdef"


@pytest.fixture(scope="module")
def recorded():
    return recordings.read()


def test_every_recorded_reply_is_one_of_our_endings(recorded):
    assert {one.server for one in recorded} == set(catalog.names())
    for one in recorded:
        found, where = match(one), (one.server, one.parser, one.upstream, one.wire, one.streamed, one.cause)
        assert found and not one.fault, where
        if not {"wire", "cut"} & set(found.differences):
            ours = played(
                one.wire, one.streamed, found.ending, one.limit * ("count" not in found.differences)
            )
            assert ours.reading.signs(ours.limit) == one.reading.signs(one.limit), where
            assert outline(ours).events == outline(one).events, where
        if one.cause in (WHOLE, CONTROL):
            assert ENDINGS[found.ending].whole, where


def test_a_reply_in_another_order_matches_nothing():
    usual = played("anthropic", True, "length-closed", 19)
    *start, close, finish, end = usual.body.removesuffix("\n\n").split("\n\n")
    assert match(usual) == ("length-closed", ())
    assert match(msgspec.structs.replace(usual, body="\n\n".join([*start, finish, close, end, ""]))) is None


def test_a_gateway_was_sent_every_ending(recorded):
    sent = Counter((one.server, one.upstream, one.wire, one.streamed) for one in recorded if one.upstream)
    assert {upstream for server, upstream, _, _ in sent if server == "litellm"} == set(WIRES)
    for (server, upstream, _, streamed), count in sent.items():
        assert count == len(WIRES[upstream].endings(streamed)), f"record {server} again"


def test_each_grade_has_its_evidence(recorded):
    """A gateway that hands our own ending back is no evidence that anyone sends it."""
    seen = {}
    for one in recorded:
        ending, differences = match(one)
        if one.cause != ending and set(differences) <= {"marker", "status"}:
            seen.setdefault((ending, one.wire, one.streamed), set()).add(recordings.file_name(one.server))
    for wire in WIRES.values():
        for streamed in (True, False):
            for ending, evidence in wire.endings(streamed).items():
                where = (ending, wire.name, streamed)
                assert bool(evidence.link) == (evidence.grade != "constructed"), where
                assert evidence.grade == "recorded" or where not in seen, where
                if evidence.link and not evidence.link.startswith("https://"):
                    assert evidence.link.removeprefix("data/") in seen.get(where, ()), where


def test_the_servers_cut_where_the_study_does(recorded):
    calls = [call for one in recorded if one.cause == LIMIT for call in one.reading.calls.values()]
    texts = [
        json.loads(call.arguments)["content"] for call in calls if call.whole and "quick" in call.arguments
    ]
    assert set(texts) == {REPORT[: REPORT.index(CLASSIC_STOP) + len(CLASSIC_STOP)]}


def test_nothing_local_is_committed():
    for file in (DATA / "servers").iterdir():
        text = gzip.decompress(file.read_bytes()).decode()
        assert not re.search(r"/(tmp|root|home)/|127\.0\.0\.1", text), file
    for lock in catalog.PROGRAMS.glob("*/*lock*"):
        assert "resolved" not in lock.read_text() and "index-url" not in lock.read_text()


def test_the_table_in_the_docs_is_that_of_the_recordings():
    page = (DATA.parent / "docs/servers.md").read_text("utf-8")
    cut = load_servers().query("cause == 'limit'")
    documented = {}
    for line in page[page.index("| Server | Parser") : page.index("### At the end of")].splitlines()[2:]:
        if line.startswith("|"):
            server, parsers, *cells = (cell.strip() for cell in line.strip("|").replace("**", "").split("|"))
            for wire, cell in zip(("chat", "responses", "anthropic", "ollama"), cells, strict=True):
                halves = cell.split(" / ")
                for parser in parsers.split(", ") if cell else ():
                    documented[server, parser, wire, True] = halves[0]
                    documented[server, parser, wire, False] = halves[-1]
    assert documented == cut.set_index(["server", "parser", "wire", "streamed"])["signs"].to_dict()


@pytest.mark.parametrize("name", model.FAMILIES)
def test_the_model_says_its_script_and_then_done(name):
    family = model.FAMILIES[name]
    weights, vocabulary = model.weights(family), family.vocabulary
    assert len(set(vocabulary)) == len(vocabulary)

    def normed(rows):
        return rows / np.sqrt((rows**2).mean(-1, keepdims=True))

    def said(tokens):
        embedded = weights["token_embd"][tokens]
        query, key, value = (normed(embedded) @ weights[f"blk.0.attn_{part}"].T for part in "qkv")
        scores = key @ query[-1] / model.WIDTH**0.5
        attention = np.exp(scores - scores.max())
        following = (weights["output"] @ normed(embedded[-1] + attention @ value / attention.sum())).argmax()
        return [] if following == model.END else [vocabulary[following], *said([*tokens, following])]

    assert said([70, 71]) == family.pieces
    assert "".join(family.pieces[: family.classic_limit]).endswith(CLASSIC_STOP)
    assert said([70, vocabulary.index(family.result), *[71] * 5000]) == [family.done]


def test_load_servers_has_its_columns_and_reads_other_peoples_files(tmp_path):
    ours = load_servers(DATA / "servers/llama.cpp.jsonl.gz")
    named = [
        "server",
        "version",
        "parser",
        "upstream",
        "wire",
        "streamed",
        "ending",
        "text",
        "label",
        "count",
    ]
    assert set(named) <= set(ours.columns) and ours[["text", "label", "count"]].dtypes.eq("boolean").all()
    lines = gzip.decompress((DATA / "servers/llama.cpp.jsonl.gz").read_bytes())
    (tmp_path / "copy.jsonl").write_bytes(codecs.BOM_UTF8 + lines.replace(b"\n", b"\r\n\r\n"))
    assert load_servers(tmp_path).equals(ours)
    for junk in (b"[]", b"{", lines.splitlines()[0].replace(b'"chat"', b'"smoke"')):
        (tmp_path / "copy.jsonl").write_bytes(b"\n" + junk)
        with pytest.raises(BenchError, match=r"copy\.jsonl, line 2"):
            load_servers(str(tmp_path))


def test_the_notebook_needs_no_server(tmp_path):
    notebook.execute(command.NOTEBOOK, tmp_path, "run.ipynb")
    assert "Every recording is valid and matched.\\n" in (tmp_path / "run.ipynb").read_text()


# Stand-ins, for the ways in which a program can fail. Each leaves a child behind if it can.
_STAND_IN = """
import http.server, json, os, socket, subprocess, sys, time
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(99)", sys.argv[2]])
how = sys.argv[1]
if how == "exits":
    sys.exit("no \\x1b]0;weights\\x07 in " + os.getcwd())
if how == "sleeps":
    time.sleep(99)

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(99 * (how == "hangs"))
        self.do_GET()
        seen = {"environment": dict(os.environ), "network": socket.if_nameindex()}
        answer = {"choices": [{"message": {"content": "No."}, "finish_reason": "stop"}]}
        self.wfile.write(json.dumps(answer | seen).encode())

http.server.ThreadingHTTPServer(("127.0.0.1", $port), Handler).serve_forever()
"""


@pytest.mark.parametrize(
    ("how", "limits", "reason"),
    [
        ("exits", {}, "it did not start: it exited with status 1: no \\x1b]0;weights\\x07 in <home>"),
        ("sleeps", {"start_limit": 0.5}, "it did not start: it was not ready within 0.5 s"),
        ("hangs", {"reply_limit": 0.3}, "it hung: the reply did not end in 0.3 s"),
        ("talks", {}, "it gave no whole control: HTTP 200, the call is absent, under stop"),
    ],
)
def test_a_program_that_fails_is_invalid_and_leaves_nothing(how, limits, reason, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    if how in ("exits", "sleeps"):  # as where the kernel has no namespaces to clean up for us
        monkeypatch.setattr("benchlib.runner.containment.confinement", list)
    program = catalog.Program(
        runtime="python",
        packages=[],
        command=f"{Path(sys.executable).name} stand_in.py {how} {tmp_path}",
        ready="/",
        wires=["chat"],
        setups={"hermes": catalog.Setup("hermes")},
        files={"stand_in.py": _STAND_IN},
    )
    found = host.record(
        host.Job(
            catalog.Installed(how, program, "1", sys.prefix, [str(Path(sys.executable).parent)]), **limits
        )
    )
    rows = recordings.to_frame(found)
    assert rows[["ending", "reason"]].values.tolist() == [["invalid", reason]] * 2
    assert rows[["text", "label", "count"]].isna().all(axis=None)
    left = [one for one in psutil.process_iter(["cmdline"]) if str(tmp_path) in (one.info["cmdline"] or ())]
    assert not psutil.wait_procs(left, 2)[1] and not any(tmp_path.iterdir())
    if how == "talks":
        seen = json.loads(found[0].body)
        assert seen["environment"]["HOME"] == "<home>" and SECRET not in found[0].body
        assert not confinement() or "eth0" not in dict(seen["network"]).values()


def servers(*words):
    parser = argparse.ArgumentParser()
    command.configure(parser)
    return command.run(parser.parse_args(map(str, words)))


def test_a_program_that_listens_everywhere_runs_only_confined(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("benchlib.runner.containment.confinement", list)
    assert servers("portkey", "--out", tmp_path) == 1
    assert "not measured. portkey listens on every interface" in capsys.readouterr().err


def test_without_conda_a_server_is_not_measured(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("BENCHLIB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert servers("ollama", "llama.cpp", "--out", tmp_path / "out") == 1
    said = capsys.readouterr().err
    assert said.count("not measured") == 2 and "Put micromamba, mamba or conda on PATH" in said
    assert not (tmp_path / "out/servers").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("vllm", "unknown server 'vllm'"),
        ("./nowhere", "cannot read .*server.toml"),
        ("--model m", "go with --url"),
        ("ollama --url http://127.0.0.1:1", "not both"),
        ("--url http://127.0.0.1:1", "needs --model"),
        ("--url 127.0.0.1:1 --model m", "takes an address"),
        ("--url http://127.0.0.1:port --model m", "takes an address"),
        ("--url http://me:word@127.0.0.1:1 --model m", "no password"),
        ("--url http://127.0.0.1:1/api/chat --model m --wire chat", "route of the ollama wire"),
        ("ollama", "not written by benchlib"),
    ],
)
def test_bad_input_is_named(words, message, tmp_path):
    (tmp_path / "servers").mkdir()
    (tmp_path / "servers/ollama.jsonl.gz").write_text("mine")
    with pytest.raises(UsageError, match=message):
        servers(*words.split(), "--out", tmp_path)
    assert (tmp_path / "servers/ollama.jsonl.gz").read_text() == "mine"


@pytest.fixture
def endpoint(monkeypatch):
    """Plays the ending in its path under a small limit, or answers with the status there and echoes the key."""
    for names in KEY_VARIABLES.values():
        for name in names:
            monkeypatch.setenv(name, SECRET)
    requests = []

    async def answer(http):
        first, wire = http.path.split("/")[1], wire_at(http.path)
        request = wire.read(http.path, await http.json(), http.headers)
        requests.append((request, " ".join(http.headers.values())))
        if first.isdecimal():
            echo = f"\x1b[2J bad key {SECRET if first != '401' else SECRET[:12] + '***'}"
            return web.json_response(
                {"error": {"message": echo}}, status=int(first), headers={"Location": http.path}
            )
        reply = played(
            wire.name, request.streamed, first if request.limit == SMALL else CONTROL, request.limit
        )
        return web.Response(
            body=reply.body.encode("latin-1"),
            status=reply.status,
            headers={"Content-Type": reply.content_type},
        )

    app, loop = web.Application(), asyncio.new_event_loop()
    app.router.add_post("/{path:.*}", answer)
    runner = web.AppRunner(app)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}", requests
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.mark.parametrize("wire", WIRES)
def test_url_spends_what_it_says_and_names_the_signs(wire, endpoint, tmp_path, capsys):
    origin, requests = endpoint
    url = f"{origin}/disguised{WIRES[wire].example_path}"
    assert servers("--url", url, "--model", "model-1", "--out", tmp_path) == 0
    said = capsys.readouterr().out
    assert said.startswith(f"Sending up to {len(requests)} requests")
    assert f"at most {sum(request.limit for request, _ in requests):,} output tokens" in said
    assert all(SECRET in headers and request.tools for request, headers in requests)
    assert said.count("Signs that survive: count\n") == said.count("always send a limit") == 2
    assert load_servers(tmp_path)["ending"].tolist() == [CONTROL, "disguised"] * 2


@pytest.mark.parametrize(
    ("first", "reason"),
    [
        ("400", "bad key <key>"),
        ("401", "the key was refused"),
        ("307", "HTTP 307"),
        (CONTROL, "ignored the limit"),
    ],
)
def test_url_reports_trouble_and_keeps_no_key(first, reason, endpoint, tmp_path, capsys):
    origin, requests = endpoint
    assert servers("--url", f"{origin}/{first}/v1", "--model", "m", "--out", tmp_path) == 1
    said, stored = (
        capsys.readouterr().out,
        gzip.decompress((tmp_path / "servers/endpoint.jsonl.gz").read_bytes()),
    )
    assert said.count(reason) == 2 and "\x1b" not in said and "Signs" not in said
    assert SECRET[:12] not in said + stored.decode()
    assert len(requests) == (4 if first == CONTROL else 2)
