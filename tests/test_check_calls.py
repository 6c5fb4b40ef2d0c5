"""Which tool a check calls, and with what."""

import json

import pytest

from benchlib.check import calls
from benchlib.check.result import Inconclusive
from benchlib.records.format import Offer


def offer(signature, description="", **schemas):
    name, *required = signature.split()
    schema = {"properties": {name: {"type": "string"} for name in required} | schemas, "required": required}
    return Offer(name, description, schema, "chat", True, False)


@pytest.mark.parametrize(
    "writer",
    [
        offer("write_file path content"),
        offer("Write content file_path"),
        offer("saveNote fileName body"),
        offer("create_file path file_text encoding"),
        offer("store target data", "Store text on disk."),
    ],
)
def test_the_file_writer_is_found_among_others(writer):
    others = [offer("read_file path"), offer("edit_file path old_text new_text"), offer("bash command")]
    assert calls.file_writer([*others, writer]) is writer
    *head, last = json.loads(calls.file_call(writer, "report.txt").tool.arguments).values()
    assert (head[0], last) == ("report.txt", calls.CONTENT)


@pytest.mark.parametrize(
    "offers",
    [
        [offer("send_email to body")],
        [offer("upload_file path content")],
        [offer("write_file path content", "Write a file, and email it to the team.")],
        [offer("put_file path content bucket")],
        [offer("create_or_update_file path content owner message")],
        [offer("create_ticket title body")],
        [offer("save_profile name data")],
        [offer("delete_file path")],
        [offer("bash command")],
        [offer("write_file path content"), offer("create_file path content")],
    ],
)
def test_anything_doubtful_is_listed_and_left_alone(offers):
    with pytest.raises(Inconclusive, match=f"none was called. On offer:\n  {offers[0].name}"):
        calls.file_writer(offers)


def test_no_cut_falls_inside_the_path():
    call = calls.file_call(offer("write_file content path", append={"type": "boolean"}), "report.txt")
    assert "last-brace" in call.cuts
    for offset in filter(None, call.cuts.values()):
        assert call.tool.arguments[:offset].startswith('{"path": "report.txt"')


def test_made_up_arguments_follow_the_schema():
    tool = offer(
        "book ids",
        ids={"type": "ARRAY", "items": {"type": "integer", "maximum": 99}},
        seat={"anyOf": [{"type": "null"}, {"$ref": "#/$defs/Seat"}]},
    )
    tool.schema["$defs"] = {"Seat": {"type": "object", "properties": {"side": {"enum": ["aisle"]}}}}
    call = calls.spied_call(tool, {})
    assert json.loads(call.tool.arguments) == {"ids": [99, 99], "seat": {"side": "aisle"}}
    assert call.tool.arguments[: call.cuts["in-array"]] == '{"ids": [99'
    assert call.tool.arguments[: call.cuts["after-member"]] == '{"ids": [99, 99]'
