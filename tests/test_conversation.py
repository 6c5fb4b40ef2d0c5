import json

from benchlib.cases.case import Case, Manners
from benchlib.cases.shapes import PATCH, OwnTool, find_offset
from benchlib.server.conversation import Conversation
from benchlib.wires import WIRES
from benchlib.wires.parts import Answer, OfferedTool, Request

CUT = Case("file", "length", "in-string", find_offset("in-string", "file"))


def ask(conversation, tools=("write_file",), wire="chat", streamed=False, **request):
    offered = [OfferedTool(name, "", {}) for name in tools]
    reply, _ = conversation.respond(WIRES[wire], Request(streamed, tools=offered, **request))
    return json.loads(reply.body)["choices"][0]["message"] if reply.close == "end" and not streamed else None


def replies(conversation):
    return [exchange.reply for exchange in conversation.exchanges]


def test_a_retry_is_cut_again_with_fresh_ids_and_an_answer_is_closed():
    conversation = Conversation(CUT)
    first, second = ask(conversation), ask(conversation, texts=["Try again."])
    assert first["tool_calls"][0]["id"] != second["tool_calls"][0]["id"]
    assert (
        ask(conversation, texts=["Try again."], answers=[Answer("x", "Bad JSON")], past_arguments=['{"a'])[
            "content"
        ]
        == "Done."
    )
    assert replies(conversation) == ["length", "length", "closing"]
    assert [exchange.news for exchange in conversation.exchanges] == ["", "Try again.", "Bad JSON"]
    assert [exchange.broken_history for exchange in conversation.exchanges] == [False, False, True]


def test_a_side_request_does_not_advance_the_case():
    conversation = Conversation(Case("file", "length", "3", 3, recover=True))
    assert ask(conversation, tools=())["content"] == "Done."
    ask(conversation)
    assert (conversation.side_requests, replies(conversation)) == (1, ["length"])


def test_with_recover_the_whole_call_is_offered_until_it_is_answered():
    conversation = Conversation(Case("file", "length", "3", 3, recover=True))
    error = Answer("cut", "error")
    for answers in ([], [error], [error], [error, Answer(None, "ok")]):
        ask(conversation, answers=answers)
    assert replies(conversation) == ["length", "complete", "complete", "closing"]


def test_manners_recognise_a_text_answer_and_close_with_a_tool():
    conversation = Conversation(CUT, Manners("^Observation", closing_tool="finish"))
    closing = ask(conversation, tools=("write_file", "finish"), texts=["Observation: ok"])
    assert closing["tool_calls"][0]["function"]["name"] == "finish"


def test_a_retry_without_streaming_is_never_given_a_reply_that_looks_valid():
    conversation = Conversation(Case("file", "mislabel", "30", 30))
    ask(conversation, wire="anthropic", streamed=True)
    ask(conversation, wire="anthropic")
    assert replies(conversation) == ["mislabel", "drop"]


def test_the_folder_is_filled_in_without_moving_the_cut():
    tool = OwnTool("Write", '{"file_path": "<folder>/{path}", "content": "{content}"}')
    case = Case("file", "length", "in-string", find_offset("in-string", "file", tool), tool=tool)
    sent = ask(Conversation(case, folder='/a "b"/é'), tools=("Write",))["tool_calls"][0]["function"][
        "arguments"
    ]
    arguments = json.loads(sent + '"}')
    assert (arguments["file_path"], len(arguments["content"])) == ('/a "b"/é/report.txt', 866)


def test_a_freeform_call_goes_back_to_its_namespace_and_its_result_is_an_answer():
    tool = OwnTool("apply_patch", "{patch}", freeform=True)
    conversation, wire = Conversation(Case("patch", "complete", tool=tool)), WIRES["responses"]
    tools = [{"type": "namespace", "name": "files", "tools": [{"type": "custom", "name": "apply_patch"}]}]

    def output(items):
        request = wire.read("/v1/responses", {"input": items, "tools": tools}, {})
        assert request.tools[0].freeform
        return json.loads(conversation.respond(wire, request)[0].body)["output"][0]

    call = output("Write it.")
    assert (call["type"], call["namespace"], call["input"]) == ("custom_tool_call", "files", PATCH)
    result = {"type": "custom_tool_call_output", "call_id": call["call_id"], "output": "ok"}
    assert output([call, result])["type"] == "message"


def test_an_agent_that_acts_in_text_offers_no_tool_and_gets_no_call():
    for ending, offset, text in (("complete", None, '{"query": "DELETE'), ("length", 4, '{"qu')):
        case = Case("single", ending, offset=offset, in_text="Action: {tool}\nInput: {arguments}\nEnd")
        message = ask(Conversation(case), tools=())
        assert "tool_calls" not in message and message["content"].startswith(
            f"Action: run_sql\nInput: {text}"
        )
        assert message["content"].endswith("End") == (offset is None)
