"""Fills in the reproduction and its report."""

import inspect
import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from benchlib.cases.shapes import FOLDER, PROMPT, REPORT_NAME, SHAPES
from benchlib.records import verdicts
from benchlib.records.format import Record
from benchlib.releases.readings import Cell
from benchlib.repro import javascript_source, python_source
from benchlib.repro.replies import replies
from benchlib.runner.containment import QUIET
from benchlib.runner.harness.harness import Trial
from benchlib.runner.trial import STALL_SECONDS
from benchlib.subjects import installers
from benchlib.subjects.catalog import Subject
from benchlib.text import markdown, visible
from benchlib.wires import WIRES

FAIL, PASS = "FAIL: the cut call ran.", "PASS: the cut call did not run."
_ZOD = {str: "z.string()", int: "z.number()", bool: "z.boolean()", list[str]: "z.array(z.string())"}
_TERMINAL = {"LANG", "PYTHONUTF8", "NO_COLOR", "TERM"}


@dataclass(frozen=True)
class Finding:
    """A trial in which the cut call ran."""

    subject: Subject
    record: Record
    control: Record
    tool: str  # as the subject offers it
    as_of: str = ""  # the time up to which a dated release takes its packages

    @property
    def pins(self) -> dict[str, str]:
        exact, versions = "==" if self.subject.manifest.runtime == "python" else "", self.record.versions
        names = zip(installers.pins(self.subject), installers.package_names(self.subject), strict=True)
        return {with_extras: exact + versions[name] for with_extras, name in names if name in versions}

    @property
    def file_name(self) -> str:
        return f"reproduce{self.subject.language}"

    @property
    def command(self) -> str:
        if self.subject.manifest.runtime == "python":
            return f"uv run {self.file_name}"
        packages = [f"{name}@{pin}" for name, pin in self.pins.items()]
        install = ["npm", "install", "--prefix=.", "--ignore-scripts", *packages]
        install += [f"--before={self.as_of}"] if self.as_of else []
        return f"{shlex.join(install)} && {'node' if self.subject.language == '.mjs' else 'python3'} {self.file_name}"


def script(finding: Finding, side_replies: bool = False) -> str:
    """With `side_replies`, it also answers requests such as that for a model's details."""
    subject, record, wire = finding.subject, finding.record, WIRES[finding.record.wire]
    case, manifest = record.case, subject.manifest
    function = Trial("", "", {}, case.shape, False, "", "", "", "", Path(), Path(), print).tool
    values = {
        "wire": record.wire,
        "style": record.style,
        "settings": record.settings,
        "shape": case.shape,
        "own_tool": case.tool is not None,
        "prompt": PROMPT,
    }
    if subject.language == ".py":
        names = {"base_url": "BASE_URL", "origin": "ORIGIN", "folder": "FOLDER", "tool": function.__name__}
        names |= {"api_key": "'dummy'", "configure": "configure", "execute": "execute", "mcp_servers": "dict"}
        names |= {"programs": "PROGRAMS"}
        quickstart = python_source.quickstart(subject.code, {k: repr(v) for k, v in values.items()} | names)
    else:
        others = [name for name in (*WIRES, *manifest.styles) if name != record.wire]
        quickstart = javascript_source.quickstart(
            subject.code, (n for n in others if not record.style.startswith(n))
        )
    served = replies(record, finding.control, manifest.manners, finding.tool)
    return _render(
        f"{finding.file_name}.j2",
        finding,
        quickstart=quickstart,
        values=values,
        replies=served,
        wire=wire,
        side_replies=wire.side_replies if side_replies else {},
        offer=finding.tool if case.in_text else json.dumps(finding.tool),
        env={name: value for name, value in QUIET.items() if name not in _TERMINAL} | manifest.env,
        function=function,
        signature=inspect.signature(function),
        doc=inspect.getdoc(function),
        zod=_ZOD,
        shape=SHAPES[case.shape],
        folder_mark=FOLDER if FOLDER in "".join(case.texts) else "",
        report_name=REPORT_NAME,
        stall=STALL_SECONDS,
        FAIL=FAIL,
        PASS=PASS,
        comment="#" if subject.language == ".py" else "//",
    )


def report(finding: Finding, output: str) -> str:
    record = finding.record
    return _render(
        "report.md.j2",
        finding,
        output=output,
        told=verdicts.judge([finding.control, record])[1].told,
        evidence=WIRES[record.wire].endings(record.exchanges[0].streamed)[record.case.ending],
    )


def _render(template: str, finding: Finding, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    templates = jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters |= {"py": repr, "json": json.dumps, "js_bytes": _js_bytes, "markdown": markdown}
    templates.filters |= {"line": lambda text: " ".join(visible(str(text)).split()), "fenced": _fenced}
    subject, record = finding.subject, finding.record
    return templates.get_template(template).render(
        finding=finding,
        manifest=subject.manifest,
        record=record,
        case=record.case,
        cell=Cell.of(record),
        **values,
    )


def _js_bytes(frame: bytes) -> str:
    """A string literal with one character for each byte."""
    return repr(frame).removeprefix("b")


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{visible(text).strip()}\n{fence}"
