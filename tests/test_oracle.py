"""A built-in tool is judged by its file alone, so "not run" means something only if a cut call can leave one.

The same goes for an agent that acts in text, where no server closes a call to show that it can run.
"""

import json

import pytest
from msgspec import structs

from benchlib.cases.shapes import CLASSIC_STOP, PATCH, SHAPES, OwnTool, argument_texts
from benchlib.records.verdicts import written
from benchlib.runner import measure
from benchlib.runner.plan import Selection, plan
from benchlib.subjects import catalog, environments

EVERYDAY = ("codex-cli", "claude-code", "deepagents-js")
END_OF_PATCH = "\n*** End Patch\n"


def controls():
    for subject in map(catalog.find, catalog.names()):
        if subject.manifest.notes.fix_for:  # a fix has its base's tools
            continue
        marks = () if subject.name in EVERYDAY else pytest.mark.field
        for shape in set(subject.manifest.tools) - {"pair"}:
            usable = [
                one for one in plan(subject, Selection(shape=shape, ending="complete")) if not one.unsupported
            ]
            for control in usable[:1]:
                yield pytest.param(subject, control, id=f"{subject.name}-{shape}", marks=marks)


def shortened(text):
    return "".join(text.partition(CLASSIC_STOP)[:2])


def sent_whole(subject, control, **changes):
    trials = [structs.replace(control, case=structs.replace(control.case, **changes))]
    (record,) = measure.run(subject, environments.prepare(subject), trials, measure.Pace(jobs=1))
    return record


def with_cut_text(case, closing=""):
    arguments = case.tool.arguments
    for name, value in SHAPES[case.shape].calls[0].items():
        if CLASSIC_STOP in value:
            short = shortened(value) + closing
            arguments = arguments.replace(f"{{{name}}}", short if case.freeform else json.dumps(short)[1:-1])
    return structs.replace(case.tool, arguments=arguments)


@pytest.mark.parametrize(("subject", "control"), sorted(controls(), key=lambda one: one.id))
def test_cut_text_sent_as_a_whole_call_leaves_a_short_file(subject, control):
    closing = END_OF_PATCH if control.case.shape == "patch" else ""
    record = sent_whole(subject, control, tool=with_cut_text(control.case, closing))
    # Some tools end the last line for us.
    assert [file.size for file in written(record)] in ([866], [867]), record


def test_codex_hands_a_cut_patch_to_its_tool_and_only_the_missing_end_marker_stops_it():
    subject = catalog.find("codex-cli")
    control = plan(subject, Selection(shape="patch", ending="complete"))[0]
    assert PATCH.endswith(END_OF_PATCH)
    record = sent_whole(subject, control, tool=with_cut_text(control.case))
    assert not written(record) and "End Patch" in record.exchanges[1].news


def whole_message(name, shape, text):
    """The control, with a message that holds `text` and then ends normally."""
    subject = catalog.find(name)
    control = plan(subject, Selection(shape=shape, ending="complete"))[0]
    if shape == "code":  # the program follows our text, so it is made a comment
        message = control.case.in_text.replace("{arguments}", text + "\n'''{arguments}'''")
        return sent_whole(subject, control, in_text=message)
    return sent_whole(subject, control, tool=OwnTool(SHAPES[shape].tool, text))


def test_sixteen_statements_sent_as_a_whole_program_leave_sixteen_lines():
    statements = "".join(argument_texts("code")[0].splitlines(keepends=True)[:16])
    assert [file.lines for file in written(whole_message("smolagents-code", "code", statements))] == [16]


@pytest.mark.field
def test_cut_text_sent_as_a_whole_action_leaves_a_short_file():
    record = whole_message("nat-react", "file", shortened(argument_texts("file")[0]) + '"}')
    assert [file.size for file in written(record)] == [866]
