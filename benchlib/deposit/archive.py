"""Records as a deposit for Zenodo: one zip file, with the same bytes for the same data."""

import csv
import hashlib
import io
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

import msgspec
import pandas as pd

from benchlib.cases.endings import ENDINGS
from benchlib.errors import BenchError, UsageError
from benchlib.outputs import write_atomically
from benchlib.records import files, original_runs, verdicts
from benchlib.records.columns import COLUMNS
from benchlib.records.format import FORMAT, Record
from benchlib.records.frame import to_frame
from benchlib.text import markdown, visible

TITLE = "Cutoff Study: what AI agents do with a tool call that was cut off"
AUTHOR = "The Cutoff Study contributors"

_DESCRIPTION = (
    "A fake model server stops a tool call partway, and each trial records whether a real agent ran the call "
    "anyway and whether anyone was told. The study replicates and extends Simin Yuan's agent-cutoff-bench "
    f"(DOI {original_runs.DOI})."
)

# The stored fields that are not columns too.
FIELDS = {
    "format": "the version of the record format",
    "bench": "the hash of the runtime and of benchlib's own code that can change the result",
    "case": "what the fake model asked for, where it stopped and how",
    "case.fragment": "characters of argument text in each streamed piece",
    "case.in_text": "the message that holds the call, for an agent that acts in text",
    "case.tool": "the subject's built-in tool, where it stands in for the shape's",
    "case.tool.name": "its name",
    "case.tool.arguments": "the template of its arguments",
    "case.tool.freeform": "whether its input is plain text, with no JSON around it",
    "case.tool.files": "for a user's tool, the files that show that it ran",
    "case.tool.whole": "for a user's tool, what a whole call leaves: its file's hash, or its arguments",
    "settings": "the subject's settings that differ from its defaults",
    "unsupported": "the manifest's reason for not running the trial",
    "confined": "whether loopback was the subject's only network",
    "exchanges": "each model request, in summary",
    "exchanges.streamed": "whether it asked for a stream",
    "exchanges.reply": "the reply's ending, or closing for the reply to an answered call",
    "exchanges.delivered": "whether every byte of the reply was written to the socket",
    "exchanges.news": "lines of text that no earlier request held",
    "exchanges.flagged": "whether a tool result carried the format's error flag",
    "exchanges.broken_history": "whether it sent broken arguments back",
    "exchanges.usage": "whether it asked for the count of tokens",
    "sent": "the fingerprint of the first reply, to compare with the one that is rebuilt from the case",
    "refusals": "each request that the server turned away, with its status",
    "side_requests": "requests for titles, model lists or token counts",
    "offers": "the tools that the agent offered; only when surveying it",
    "offers.name": "the tool's name",
    "offers.description": "its description",
    "offers.schema": "the JSON Schema of its parameters",
    "executions": "each time that our tool ran",
    "executions.arguments": "what it received",
    "executions.after": "how many requests had been answered",
    "executions.late": "whether it came when the trial seemed to be over",
    "files": "each state in which a file was seen in the trial's folder",
    "files.name": "its path in that folder",
    "files.size": "its size in bytes",
    "files.lines": "its number of lines",
    "files.sha256": "the hash of its content",
    "files.after": "how many requests had been answered",
    "files.final": "whether it was still so when the trial ended",
    "caller": "what the program that ran the agent saw",
    "caller.answer": "the final text, or a command's output",
    "caller.error": "the exception",
    "caller.status": "the run's top-level status, where the subject has one",
    "caller.exit_code": "a command's exit status",
    "caller.hints": "raw events and log warnings; they do not count as telling",
    "caller.fields": "PATH=VALUE for each field of the result that could show a cut",
    "witnessed": "whether the witness passed every test of itself",
    "background": "services that were left running, and the seconds for which they were watched",
    "stopped": "the bound that ended the trial",
    "fault": "how the trial itself broke",
}
_CALLER = ("answer", "error", "status", "exit_code")
_CSV_COLUMNS = {name: column.meaning for name, column in COLUMNS.items() if name != "record"} | {
    name: FIELDS[f"caller.{name}"] for name in _CALLER
}


def build(paths: Sequence[Path]) -> bytes:
    by_subject: dict[str, list[tuple[Record, bytes]]] = defaultdict(list)
    for path in filter(original_runs.owns, paths):
        raise UsageError(f"{path} is not a file of our records; the original study has its own deposit")
    # Lines are copied, so that a field which this release does not know is kept.
    for record, line in files.read_lines(paths):
        by_subject[record.subject].append((record, line.strip() + b"\n"))
    if not by_subject:
        raise BenchError("there are no records to archive")
    subjects = sorted(by_subject)
    frame = to_frame([record for subject in subjects for record, _ in by_subject[subject]])
    members = {
        "README.md": _dictionary(frame).encode(),
        "zenodo.json": _json(_metadata(frame)),
        "trials.csv": flat_csv(frame).encode(),
        "record.schema.json": _json(msgspec.json.schema(Record)),
    }
    for subject in subjects:
        members[f"records/{quote(subject, safe='+@')}.jsonl"] = b"".join(x for _, x in by_subject[subject])
    manifest = "".join(f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in members.items())
    return _zipped(members | {"SHA256SUMS": manifest.encode()})


def save(deposit: bytes, path: Path) -> bool:
    """False when the file already holds these bytes."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder; give the name of a zip file")
    if path.is_file() and path.read_bytes() == deposit:
        return False
    if path.exists() or path.is_symlink():
        raise BenchError(f"{path} exists and holds something else; remove it, or choose another --out")
    write_atomically(path, deposit)
    return True


def flat_csv(frame: pd.DataFrame) -> str:
    seen = {name: [getattr(record.caller, name, None) for record in frame.record] for name in _CALLER}
    table = frame.join(pd.DataFrame(seen, index=frame.index, dtype=object))[list(_CSV_COLUMNS)].astype(object)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_CSV_COLUMNS)
    writer.writerows(map(_inert, row) for row in table.where(table.notna(), None).itertuples(index=False))
    return text.getvalue()


def stored_fields(struct: type[msgspec.Struct] = Record, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each field of the record format, with its meaning."""
    for field in msgspec.structs.fields(struct):
        name = prefix + field.name
        yield name, FIELDS.get(name) or (COLUMNS[field.name].meaning if field.name in COLUMNS else "")
        for inner in getattr(field.type, "__args__", (field.type,)):
            if isinstance(inner, type) and issubclass(inner, msgspec.Struct):
                yield from stored_fields(inner, f"{name}.")


def _inert(value: object) -> object:
    """A spreadsheet takes a cell that starts with =, +, - or @ for a formula, even after white space."""
    if isinstance(value, dict):
        value = msgspec.json.encode(value).decode()
    if not isinstance(value, str):
        return value
    risky = value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))
    return "'" * risky + visible(value)


def _scope(frame: pd.DataFrame) -> str:
    return f"Trials: {len(frame):,}. Subjects: {frame.subject.nunique()}."


def _metadata(frame: pd.DataFrame) -> dict[str, object]:
    """In the form that Zenodo's deposit API takes."""
    metadata = {
        "upload_type": "dataset",
        "title": TITLE,
        "creators": [{"name": AUTHOR}],
        "description": f"{_DESCRIPTION} {_scope(frame)}",
        "access_right": "open",
        "license": "apache-2.0",
        "version": version("cutoff-study"),
        "keywords": ["AI agents", "tool calls", "truncation", "replication"],
        "related_identifiers": [
            {"identifier": original_runs.DOI, "relation": "cites", "resource_type": "dataset"}
        ],
    }
    return {"metadata": metadata}


def _dictionary(frame: pd.DataFrame) -> str:
    files = {
        "trials.csv": "one row per trial, with its verdict",
        "records/": "the raw records: one JSON line per trial, holding observations and never a verdict",
        "record.schema.json": "their JSON Schema, with types and the defaults of fields that are left out",
        "zenodo.json": "the deposit's metadata",
        "SHA256SUMS": "the hash of every other file, for sha256sum -c",
    }
    sections = [
        f"# {TITLE}",
        f"{_DESCRIPTION} {_scope(frame)}",
        f"By {AUTHOR}, under the Apache License 2.0. "
        f"Verdicts are those of cutoff-study {version('cutoff-study')}; `benchlib.load` reads this folder.",
        meanings_table("File", files),
        "## Columns of trials.csv",
        "An empty cell is a missing value. Text that a spreadsheet would take for a formula starts with an "
        "added apostrophe, and control characters are written as escapes. The records hold the exact text.",
        meanings_table("Column", _CSV_COLUMNS),
        meanings_table("Verdict", verdicts.VERDICTS),
        meanings_table("Ending", {name: ending.meaning for name, ending in ENDINGS.items()}),
        f"## Fields of a record, format {FORMAT}",
        meanings_table("Field", dict(stored_fields())),
    ]
    return "\n\n".join(sections) + "\n"


def meanings_table(heading: str, meanings: Mapping[str, str]) -> str:
    rows = "".join(f"\n| `{name}` | {markdown(meaning)} |" for name, meaning in meanings.items())
    return f"| {heading} | Meaning |\n|---|---|{rows}"


def _json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value, order="sorted")) + b"\n"


def _zipped(members: Mapping[str, bytes]) -> bytes:
    """Uncompressed, because builds of zlib compress the same data to different bytes."""
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, data in members.items():
            info = zipfile.ZipInfo(name)  # dated 1980, whenever it is made
            info.external_attr = 0o100644 << 16
            archive.writestr(info, data)
    return output.getvalue()
