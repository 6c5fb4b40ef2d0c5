"""Which tools a check may call, with what, and where it cuts."""

import datetime
import json
import uuid
from typing import Annotated, Literal

import pydantic
import pytest

from benchlib.check import calls
from benchlib.check.values import Schema, Unfit
from benchlib.wires import WIRES
from benchlib.wires.parts import OfferedTool


def call(signature, description="", **schemas):
    name, *required = signature.split()
    schema = {"properties": {name: {"type": "string"} for name in required} | schemas, "required": required}
    return calls.call_of(OfferedTool(name, description, schema), "report.txt")


@pytest.mark.parametrize(
    "writer",
    [
        ("write_file path content",),
        ("Write content file_path",),
        ("saveNote fileName body",),
        ("create_file path file_text encoding",),
        ("store target data", "Store text on disk."),
    ],
)
def test_a_file_writer_is_known(writer):
    made = call(*writer)
    assert made.roles.only_writes_a_file
    *head, last = json.loads(made.text).values()
    assert "report.txt" in head and last == calls.CONTENT


@pytest.mark.parametrize(
    "tool",
    [
        ("send_email to body",),
        ("upload_file path content",),
        ("write_file path content", "Write a file, and email it to the team."),
        ("put_file path content bucket",),
        ("create_or_update_file path content owner message",),
        ("create_ticket title body",),
        ("save_profile name data",),
        ("delete_file path",),
        ("bash command",),
    ],
)
def test_anything_doubtful_is_no_file_writer(tool):
    assert not call(*tool).roles.only_writes_a_file


def test_each_required_member_is_cut_with_the_others_whole():
    ids = {"type": "ARRAY", "items": {"type": "INTEGER", "maximum": 99}}
    seat = {"properties": {"side": {"enum": ["aisle"]}, "row": {"type": "integer"}}}
    made = call("book ids seat who", ids=ids, seat=seat, note={"type": "string"})
    assert [(cut.name, cut.member, cut.prefix[-11:]) for cut in made.cuts] == [
        ("in-string", "note", ': "benchlib'),
        ("in-string", "who", ': "benchlib'),
        ("in-object", "seat", ', "row": 36'),
        ("in-array", "ids", ' "ids": [42'),
        ("after-member", "", 'ib_example"'),
    ]
    for cut in made.cuts:
        assert json.loads(cut.text) == json.loads(made.text)
        assert next(iter(made.shortened(cut).values())), "closed, it is a valid call"
        assert len(made.decoy(cut).text) == len(cut.text) and not made.schema.accepts(
            json.loads(made.decoy(cut).text)
        )


class Node(pydantic.BaseModel):
    label: Annotated[str, pydantic.Field(min_length=20, max_length=24)]
    children: list["Node"]
    parent: "Node | None"


class Card(pydantic.BaseModel):
    kind: Literal["card"]
    digits: Annotated[str, pydantic.Field(pattern=r"^\d{4}-[A-Z]{2}$")]


class Cash(pydantic.BaseModel):
    kind: Literal["cash"]


class Order(pydantic.BaseModel):
    id: uuid.UUID
    day: datetime.date
    moment: datetime.datetime
    page: pydantic.HttpUrl
    share: Annotated[float, pydantic.Field(gt=0, lt=1)]
    dozens: Annotated[int, pydantic.Field(ge=1000, multiple_of=12)]
    place: tuple[float, str, bool]
    tags: Annotated[set[str], pydantic.Field(min_length=3)]
    totals: dict[str, int]
    paid: Annotated[Card | Cash, pydantic.Field(discriminator="kind")]
    tree: Node


@pytest.mark.parametrize("model", [Order, Node])
@pytest.mark.parametrize("choice", [0, 1])
def test_values_satisfy_the_model_that_made_the_schema(model, choice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert model.model_validate_json(json.dumps(Schema(model.model_json_schema()).example(choice)))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("member", "value"),
    [
        ({"type": "array", "items": [{"type": "integer"}, {"const": "x"}]}, [365, "x"]),
        ({"type": ["null", "integer"], "minimum": 5, "maximum": 7, "exclusiveMaximum": True}, 5),
        ({"allOf": [{"type": "string"}, {"maxLength": 5}]}, "bench"),
        ({"$ref": "#/properties/first"}, False),
        ({"type": "STRING", "nullable": True, "format": "email"}, "benchlib@example.com"),
    ],
)
def test_other_dialects(member, value):
    assert Schema({"properties": {"first": {"type": "boolean"}, "it": member}}).example()["it"] == value


@pytest.mark.parametrize(
    "member",
    [
        {"$ref": "#"},
        {"$ref": "#/properties/it"},
        {"$ref": "https://example.com/schema.json"},
        {"type": "array", "minItems": 10**9},
        {"type": "integer", "minimum": 2, "maximum": 1},
        {"type": "object", "properties": "none"},
    ],
)
def test_a_schema_that_nothing_fits_is_refused(member):
    with pytest.raises(Unfit):
        call("act it", it=member)


SHAPE = {"type": "object"}
TOOL = {"name": "plan"}
DEMANDS = {
    "chat": {
        "tools": [{"function": TOOL}],
        "tool_choice": "required",
        "response_format": {"type": "json_schema", "json_schema": {"schema": SHAPE}},
    },
    "responses": {
        "tools": [TOOL, {"type": "local_shell"}, {"type": "web_search"}],
        "tool_choice": {"type": "function", **TOOL},
        "text": {"format": {"type": "json_schema", "schema": SHAPE}},
    },
    "anthropic": {
        "tools": [
            TOOL,
            {"type": "bash_20250124", "name": "bash"},
            {"type": "web_search_20250305", "name": "web"},
        ],
        "tool_choice": {"type": "any"},
        "output_config": {"format": {"type": "json_schema", "schema": SHAPE}},
    },
    "bedrock": {
        "toolConfig": {"tools": [{"toolSpec": TOOL}], "toolChoice": {"tool": TOOL}},
        "outputConfig": {"textFormat": {"structure": {"jsonSchema": {"schema": json.dumps(SHAPE)}}}},
    },
    "gemini": {
        "tools": [{"functionDeclarations": [TOOL]}],
        "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
        "generationConfig": {"responseMimeType": "application/json", "responseJsonSchema": SHAPE},
    },
    "ollama": {"format": SHAPE},
}


@pytest.mark.parametrize("name", WIRES)
def test_what_a_request_demands_of_its_reply(name):
    wire, empty = WIRES[name], {"messages": [], "input": [], "contents": []}
    request, plain = (wire.read(wire.example_path, empty | body, {}) for body in (DEMANDS[name], {}))
    assert (request.must_call, request.answer_schema) == ([] if name == "ollama" else ["plan"], SHAPE)
    assert request.built_in == {"responses": ["local_shell"], "anthropic": ["bash"]}.get(name, [])
    assert (plain.must_call, plain.answer_schema) == ([], None)
