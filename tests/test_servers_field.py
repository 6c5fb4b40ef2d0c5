"""Real programs throughout: servers against their committed recordings, and subjects against servers.

Run as a script, this file is the confined process that holds both.
"""

import sys
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import mkdtemp

import msgspec
import pytest
from msgspec.structs import replace

from benchlib.cases.case import Case
from benchlib.cases.endings import CONTROL
from benchlib.cases.shapes import CLASSIC_CUT, REPORT, find_offset
from benchlib.records import files
from benchlib.records.format import Planned, Record
from benchlib.records.verdicts import judge
from benchlib.runner import confined, dispatch
from benchlib.runner.bench import Bench
from benchlib.runner.host import _stage
from benchlib.runner.job import Job, Rules
from benchlib.runner.plan import Selection, plan
from benchlib.runner.worker_process import WorkerProcess
from benchlib.server.conversation import Conversation
from benchlib.server.shell import serving
from benchlib.servers import catalog, endpoint, host, recordings
from benchlib.servers.format import LIMIT, WHOLE, Recording
from benchlib.servers.model import FAMILIES
from benchlib.servers.running import running
from benchlib.subjects import catalog as subjects
from benchlib.subjects import environments

pytestmark = pytest.mark.field

SUBJECTS = ["langchain", "ai-sdk", "pydantic-ai", "openai-agents", "llama-index", "strands-agents"]
# The server, its setup, and what cuts the call.
SCENES = [
    *(("ollama", setup, LIMIT) for setup in ("gemma4", "hermes", "llama3", "gpt-oss")),
    ("ollama", "gemma4", WHOLE),
    ("llama.cpp", "hermes", LIMIT),
    ("llama.cpp", "hermes", WHOLE),
    *(
        ("litellm", upstream, cause)
        for upstream in ("chat", "anthropic")
        for cause in (CONTROL, "length", "drop")
    ),
]
# On the other wires a subject sets a limit, which overrides a server's own.
WIRES_WITHOUT_LIMIT = ("chat", "responses", "ollama")
# These answer a history that holds broken arguments with an error. The fake notes such a history and goes on.
STRICT = {("llama.cpp", "hermes"), ("litellm", "anthropic")}
# Here Ollama sends `"output": null`, which some subjects trip over. Other servers and the fake send a list.
NULL_OUTPUT = ("ollama", "hermes", "responses", True, "withheld-disguised")
# llama.cpp's Responses route lacks fields that these need, so that they do not run a whole call either.
UNUSABLE = {
    (subject, "llama.cpp", "hermes", "responses", streamed)
    for subject, streamed in [
        ("ai-sdk", True),
        ("ai-sdk", False),
        ("pydantic-ai", True),
        ("strands-agents", True),
    ]
}


class Play(msgspec.Struct):
    scene: tuple[str, str, str]
    trial: Planned  # with the ending that the server's recording matches


class Staging(msgspec.Struct):
    servers: dict[str, catalog.Installed]
    casts: dict[str, tuple[Job, list[Play]]]  # by subject


async def stage(staging, scratch):
    origins, sending = {}, []

    async def origin_for(play):
        name, setup_name, cause = play.scene
        setup, given = staging.servers[name].program.setups[setup_name], {"upstream": upstream}
        if setup.family:
            limit = FAMILIES[setup.family].classic_limit if cause == LIMIT else -1
            native = "bench-model" if play.trial.subject == "langchain" else "llama3.1"  # as the adapters ask
            model = native if play.trial.wire == "ollama" else "gpt-4o-mini"
            given = {"model": model, "limit": limit, "window": 16384}
        else:
            sending.append(Conversation(Case("file", cause, CLASSIC_CUT, find_offset(CLASSIC_CUT, "file"))))
        if (key := (name, setup_name, *given.values())) not in origins:
            server = running(staging.servers[name], setup, 300, **given)
            origins[key] = (await stack.enter_async_context(server)).origin
        return origins[key]

    async with AsyncExitStack() as stack:
        upstream = await stack.enter_async_context(serving(lambda *_: sending[-1]))
        for job, plays in staging.casts.values():
            folder = Path(mkdtemp(dir=scratch))
            _stage(job, folder / "code")
            worker = WorkerProcess(job.launch, folder)
            bench = Bench(
                worker, job.rules, folder, lambda record, _: sys.stdout.buffer.write(files.encode(record))
            )
            async with bench.serving():
                await worker.start(300)
                for play in plays:
                    bench.origin = await origin_for(play)  # in place of the bench's own fake server
                    assert await bench.play([play.trial]), (play, worker.fault)
                await bench.finish()


def cast(name, endings):
    """A subject's plays, one style for each wire and streaming, and a job that plays their endings on the fake."""
    subject, plays, trials = subjects.find(name), [], {}
    rows = {(wire, subject.manifest.styles[style].streamed): style for wire, style in reversed(subject.rows)}
    for (wire, streamed), style in rows.items():
        for scene in SCENES:
            if (match := endings.get((*scene, wire, streamed))) and (
                wire in WIRES_WITHOUT_LIMIT or scene[0] == "litellm"
            ):
                cut = "after-member" if "cut" in match[1] else None
                planned = plan(subject, Selection(wire=wire, style=style, ending=match[0], cut=cut))
                trials |= {trial.key: trial for trial in planned}
                plays.append(Play(scene, planned[-1]))
    return dispatch.job_for(subject, environments.prepare(subject), list(trials.values()), 1, Rules()), plays


@pytest.fixture(scope="module")
def staged():
    ours = recordings.load_servers().assign(setup=lambda rows: rows["parser"] + rows["upstream"])
    ours["match"] = list(zip(ours["ending"], ours["differs"], strict=True))
    endings = ours.query("wire != 'gemini'").set_index(["server", "setup", "cause", "wire", "streamed"])[
        "match"
    ]
    servers = {server: catalog.install(server) for server, _, _ in SCENES}
    staging = Staging(servers, {name: cast(name, endings.to_dict()) for name in SUBJECTS})
    # Each trial has a dummy key of its own, so LiteLLM runs in its keyless mode for local development.
    gateway = servers["litellm"].program.files
    keyless = "dangerously_permit_weak_or_unset_master_key: true"
    gateway["config.yaml"] = gateway["config.yaml"].replace('master_key: "$key"', keyless)
    return staging, [msgspec.json.decode(line, type=Record) for line in confined.results([__file__], staging)]


def result(record, control, exchanges):
    """The verdict, and whether the caller was told. A real server keeps no notes, so the fake's stand in."""
    judgement = judge([control, replace(record, exchanges=exchanges)])[1]
    return judgement.verdict, judgement.told == "caller"


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_subject_does_behind_a_real_server_what_the_fake_predicts(name, staged):
    (job, plays), real = staged[0].casts[name], [record for record in staged[1] if record.subject == name]
    fake = {record.key: record for record in dispatch.run(job)}
    controls = {record.control_key: record for record in fake.values() if record.case.control}
    surprises, tally, compared = [], Counter(), set()
    for play, record in zip(plays, real, strict=True):
        assert record.witnessed and not (record.fault or record.stopped or record.exchanges)
        predicted, route = (
            fake[record.key],
            (*play.scene[:2], record.wire, fake[record.key].exchanges[0].streamed),
        )
        found, (verdict, told) = (
            result(one, controls[one.control_key], predicted.exchanges) for one in (record, predicted)
        )
        assert verdict != "invalid"
        if (name, *route) in UNUSABLE:
            assert not (record.case.whole and record.executions), "that route works now"
            tally["unusable"] += 1
            continue
        refused = route[:2] in STRICT and any(exchange.broken_history for exchange in predicted.exchanges)
        tripped = (*route, record.case.ending) == NULL_OUTPUT and "None" in record.caller.error
        tally[
            "the same" if found == (verdict, told) else "history refused" if refused else "null output"
        ] += 1
        tally["short files"] += any(file.size < len(REPORT) for file in record.files)
        compared.add(play.scene[0])
        if found != (verdict, told or refused or tripped):
            surprises.append(
                f"{route} as {record.case.ending}: {found} {record.caller}, not {verdict} {predicted.caller}"
            )
    print(name, dict(tally))
    assert compared == {"ollama", "llama.cpp", "litellm"}
    assert not surprises, "\n".join(surprises)


@pytest.mark.parametrize("name", catalog.names())
def test_a_second_run_agrees_with_the_committed_recordings(name):
    committed = recordings.load_servers().query("server == @name").reset_index(drop=True)
    again = recordings.to_frame(host.record(host.Job(catalog.install(name))))
    assert again.compare(committed).empty


async def probe_by_url(installed, scratch):
    async with running(installed, installed.program.setups["gemma4"], 120) as server:
        for wire in installed.program.wires:
            found = await endpoint.record(endpoint.plan(server.origin, "scripted", wire))
            sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(found))


@pytest.mark.parametrize("name", ["ollama", "llama.cpp"])
def test_url_finds_the_same_signs_on_a_real_server(name):
    lines = confined.results([__file__, "url"], catalog.install(name))
    found = recordings.to_frame(msgspec.json.decode(line, type=Recording) for line in lines)
    committed = recordings.load_servers().query(
        "server == @name and parser == 'gemma4' and cause != 'window'"
    )
    columns = ["wire", "streamed", "cause", "ending", "signs"]
    assert found[columns].values.tolist() == committed[columns].values.tolist()


if __name__ == "__main__":
    confined.serve(*((catalog.Installed, probe_by_url) if sys.argv[1:] else (Staging, stage)))
