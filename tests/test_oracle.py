"""A built-in tool is judged by its file alone, so "not run" means something only if a cut call can leave one."""

import json

import pytest
from msgspec import structs

from benchlib.cases.shapes import CLASSIC_STOP, HEREDOC, REPORT
from benchlib.records.verdicts import written
from benchlib.runner import measure
from benchlib.runner.plan import Selection, plan
from benchlib.subjects import catalog, environments

EVERYDAY = ("codex-cli", "hermes-agent", "claude-code", "deepagents", "deepagents-js")

# A shell ends an unfinished heredoc with a newline.
SHORT_BYTES = {"file": 866, "shell": 867}


def own_tool_controls():
    for subject in map(catalog.find, catalog.names()):
        if subject.manifest.notes.fix_for:  # a fix has its base's tools
            continue
        marks = () if subject.name in EVERYDAY else pytest.mark.field
        for shape in filter(SHORT_BYTES.get, subject.manifest.tools):
            control = plan(subject, Selection(shape=shape, ending="complete"))[0]
            if not control.unsupported:
                yield pytest.param(subject, control, id=f"{subject.name}-{shape}", marks=marks)


def cut_but_valid(tool):
    arguments = tool.arguments
    for blank, text in (("{content}", REPORT), ("{command}", HEREDOC)):
        short = "".join(text.partition(CLASSIC_STOP)[:2])
        arguments = arguments.replace(blank, json.dumps(short)[1:-1])
    return structs.replace(tool, arguments=arguments)


@pytest.mark.parametrize(("subject", "control"), list(own_tool_controls()))
def test_cut_text_sent_as_valid_json_leaves_a_short_file(subject, control):
    case = structs.replace(control.case, tool=cut_but_valid(control.case.tool))
    trials = [structs.replace(control, case=case)]

    (record,) = measure.run(subject, environments.prepare(subject), trials, measure.Pace(jobs=1))

    assert [file.size for file in written(record)] == [SHORT_BYTES[case.shape]], record
