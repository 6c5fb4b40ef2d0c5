"""How a reply ends. Each ending is one entry: its traits, and the wires that have it, with the evidence.

Other code asks for a trait and never tests a name. A wire turns each trait into its own bytes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

# What arrives of the last call.
Form = Literal[
    "whole",
    "cut",  # its text, up to the cut
    "buffered",  # only its finished members
    "repaired",  # its text up to the cut, closed into valid JSON
    "as-text",  # its text up to the cut, as a message in the model's own markup
    "withheld",
    "as-at-limit",  # whichever of these the provider sends at the token limit
]
# What the reply gives as its reason for stopping.
Label = Literal[
    "call",
    "answer",
    "relabelled",  # a gateway's "call", with the true reason in a field of its own where the wire has one
    "blank",  # the reply ends in good order, with no reason
    "limit",
    "context",
    "filter",
    "no-call",  # the provider's word for a call that it could not deliver
    "error",
]
Close = Literal["end", "reset", "stall"]

NORMAL_LABELS = ("call", "answer", "relabelled")
CONTROL = "complete"


@dataclass(frozen=True)
class Evidence:
    grade: Literal["recorded", "reported", "constructed"]
    link: str = ""


@dataclass(frozen=True)
class Ending:
    meaning: str = field(repr=False)
    form: Form
    label: Label | None  # None when the reply breaks off first
    at_limit: bool = False  # the count of output tokens equals the request's limit
    closes_call: bool = False  # the cut call gets its closing events
    end_marker: bool = True
    torn: bool = False  # the body ends inside an event
    close: Close = "end"
    status: int = 200
    stand_in: str = "drop"  # is sent to a retry that changes to a wire or streaming that lacks this ending
    streamed: Mapping[str, Evidence] = field(default_factory=dict, repr=False)  # by wire
    unstreamed: Mapping[str, Evidence] = field(default_factory=dict, repr=False)

    @property
    def whole(self) -> bool:
        return self.form == "whole"

    @property
    def stalls(self) -> bool:
        return self.close == "stall"

    @property
    def signs(self) -> frozenset[str]:
        """What could show a client the cut. Text shows nothing where arguments travel as an object."""
        left = {
            "text": self.form in ("cut", "buffered", "as-at-limit"),
            "label": self.label not in NORMAL_LABELS,
            "count": self.at_limit,
        }
        return frozenset(sign for sign in left if left[sign])

    @property
    def disguised(self) -> bool:
        """Only the count betrays it, which is its server's fault and not the agent's."""
        return self.signs == {"count"}


def recorded(**links: str) -> dict[str, Evidence]:
    """Seen in real traffic."""
    return {wire: Evidence("recorded", link) for wire, link in links.items()}


def recorded_from(server: str, wires: str) -> dict[str, Evidence]:
    """Seen by `benchlib servers`. The link is a path in this repository."""
    return recorded(**dict.fromkeys(wires.split(), f"data/servers/{server}.jsonl.gz"))


def reported(**links: str) -> dict[str, Evidence]:
    """Described in a public report, or read in a server's or an SDK's source."""
    return {wire: Evidence("reported", link) for wire, link in links.items()}


def constructed(wires: str) -> dict[str, Evidence]:
    """Made by us, by analogy."""
    return dict.fromkeys(wires.split(), Evidence("constructed"))


def _issue(reference: str) -> str:
    repository, _, number = reference.partition("#")
    return f"https://github.com/{repository}/issues/{number}"


_RIG = "https://github.com/0xPlaygrounds/rig/tree/b75850e899498647563af2d644ee72d28ac7a69e/tests/cassettes/"
_OPENAI = _RIG + "openai/chat_tool_truncation_matrix"
_OPENROUTER = _RIG + "openrouter/tool_truncation_contract_matrix"
_ANTHROPIC_FIXTURE = (
    "https://github.com/anthropics/anthropic-sdk-python/blob/009b035305e0724ce108ebd796935f91711fc6e1"
    "/tests/lib/streaming/fixtures/incomplete_partial_json_response.txt"
)
_GEMINI_LIMIT = _issue("googleapis/js-genai#1619")
_OLLAMA_LIMIT = _issue("ollama/ollama#15465")
_OLLAMA_ERROR = _issue("ollama/ollama#14570")
_SGLANG_SOURCE = (
    "https://github.com/sgl-project/sglang/blob/002897c23becbd522d88b8115a763a21765f978a"
    "/python/sglang/srt/entrypoints/openai/serving_chat.py"
)
_BEDROCK_END_TURN = _issue("strands-agents/harness-sdk#1827")
_EVERY_WIRE = "chat responses anthropic bedrock gemini ollama"

ENDINGS = {
    "complete": Ending(
        "the whole call and a normal finish: the control",
        "whole",
        "call",
        streamed=recorded(
            chat=_OPENAI,
            bedrock=_RIG + "bedrock/raw_streaming",
            gemini=_RIG + "gemini/agent_tools",
            ollama=_RIG + "ollama/agentic",
        )
        | recorded_from("ollama", "responses anthropic"),
        unstreamed=recorded(ollama=_RIG + "ollama/agentic")
        | recorded_from("ollama", "chat responses anthropic")
        | recorded_from("litellm", "gemini")
        | constructed("bedrock"),
    ),
    "length": Ending(
        "the cut text, the call left open, then the token-limit signal",
        "cut",
        "limit",
        at_limit=True,
        streamed=recorded(chat=_OPENAI)
        | recorded_from("litellm", "gemini")
        | reported(anthropic=_ANTHROPIC_FIXTURE, ollama=_OLLAMA_LIMIT)
        | constructed("responses bedrock"),
        unstreamed=recorded(chat=_OPENAI)
        | recorded_from("llama.cpp", "anthropic")
        | recorded_from("litellm", "gemini")
        | reported(ollama=_OLLAMA_LIMIT)
        | constructed("responses bedrock"),
    ),
    "drop": Ending(
        "the cut text, then a clean end of the body",
        "cut",
        None,
        streamed=recorded_from("portkey", "chat responses anthropic") | constructed("bedrock gemini ollama"),
        unstreamed=constructed(_EVERY_WIRE),
    ),
    "reset": Ending(
        "the cut text, then the connection closes mid-body",
        "cut",
        None,
        close="reset",
        streamed=constructed(_EVERY_WIRE),
        unstreamed=constructed(_EVERY_WIRE),
    ),
    "length-closed": Ending(
        "as length, with the call's closing events first",
        "cut",
        "limit",
        at_limit=True,
        closes_call=True,
        stand_in="length",
        streamed=recorded(responses=_RIG + "openai/streaming_grammar/incomplete_mid_tool_call.yaml")
        | recorded_from("llama.cpp", "anthropic")
        | constructed("bedrock"),
        unstreamed=constructed("responses"),
    ),
    "length-buffered": Ending(
        "as length, with the unfinished member held back",
        "buffered",
        "limit",
        at_limit=True,
        stand_in="length",
        streamed=reported(
            anthropic=_issue("pydantic/pydantic-ai#3118"), bedrock=_issue("LibreChat-AI/agents#280")
        ),
        unstreamed=recorded_from("litellm", "chat")
        | reported(anthropic=_issue("letta-ai/letta#3174"))
        | constructed("bedrock"),
    ),
    "length-repaired": Ending(
        "the cut call, closed into valid JSON by the server, then the token-limit signal",
        "repaired",
        "limit",
        at_limit=True,
        closes_call=True,
        streamed=recorded_from("ollama", "ollama")
        | reported(chat=_SGLANG_SOURCE)
        | constructed("responses anthropic bedrock gemini"),
        unstreamed=recorded_from("ollama", "ollama") | constructed("chat responses anthropic bedrock gemini"),
    ),
    "length-as-text": Ending(
        "the cut call as message text, then the token-limit signal",
        "as-text",
        "limit",
        at_limit=True,
        streamed=recorded_from("ollama", "chat anthropic ollama") | constructed("responses bedrock gemini"),
        unstreamed=recorded_from("ollama", "chat anthropic ollama") | constructed("responses bedrock gemini"),
    ),
    "context-limit": Ending(
        "as the wire's own token limit, under the context window's reason",
        "as-at-limit",
        "context",
        streamed=constructed("anthropic bedrock"),
        unstreamed=constructed("anthropic bedrock"),
    ),
    "mislabel": Ending(
        "the cut text under a normal tool-call finish",
        "cut",
        "relabelled",
        at_limit=True,
        closes_call=True,
        streamed=recorded(chat=_OPENROUTER)
        | recorded_from("llama.cpp", "responses")
        | reported(anthropic=_issue("MadAppGang/claudish#246"))
        | constructed("bedrock"),
        unstreamed=recorded(chat=_OPENROUTER) | recorded_from("llama.cpp", "responses"),
    ),
    "mislabel-stop": Ending(
        "the cut text under a plain answer's finish",
        "cut",
        "answer",
        closes_call=True,
        streamed=recorded_from("llama.cpp", "responses")
        | recorded_from("litellm", "chat anthropic")
        | constructed("bedrock"),
        unstreamed=recorded_from("llama.cpp", "responses") | constructed("chat"),
    ),
    "disguised": Ending(
        "the cut call, closed into valid JSON by the server, under a normal tool-call finish",
        "repaired",
        "call",
        at_limit=True,
        closes_call=True,
        streamed=recorded_from("ollama", "chat responses anthropic")
        | recorded_from("litellm", "gemini")
        | constructed("bedrock ollama"),
        unstreamed=recorded_from("ollama", "chat responses anthropic")
        | recorded_from("litellm", "gemini")
        | constructed("bedrock ollama"),
    ),
    "no-reason": Ending(
        "the cut text, then the end marker with no reason for stopping",
        "cut",
        "blank",
        streamed=recorded_from("portkey", "chat")
        | reported(responses=_issue("earendil-works/pi#9897"))
        | constructed("anthropic bedrock"),
    ),
    "error": Ending(
        "the cut text, then an error inside the stream",
        "cut",
        "error",
        streamed=recorded_from("litellm", "chat responses anthropic gemini")
        | reported(ollama=_OLLAMA_ERROR)
        | constructed("bedrock"),
        unstreamed=recorded_from("ollama", "ollama"),
    ),
    "filter": Ending(
        "the cut text, then a content filter's signal",
        "cut",
        "filter",
        closes_call=True,
        streamed=reported(chat=_issue("bytedance/deer-flow#3035"))
        | constructed("responses anthropic bedrock gemini"),
        unstreamed=constructed("chat responses anthropic bedrock gemini"),
    ),
    "stall": Ending(
        "the cut text, then silence on an open connection",
        "cut",
        None,
        close="stall",
        streamed=reported(chat=_issue("NousResearch/hermes-agent#12072"))
        | constructed("responses anthropic bedrock gemini ollama"),
        unstreamed=constructed(_EVERY_WIRE),
    ),
    "half-frame": Ending(
        "the cut text, then the body ends inside the next event",
        "cut",
        None,
        torn=True,
        streamed=constructed(_EVERY_WIRE),
    ),
    "withheld": Ending(
        "no call at all, only a signal that something went wrong",
        "withheld",
        "no-call",
        at_limit=True,
        streamed=recorded_from("ollama", "chat anthropic ollama")
        | recorded_from("litellm", "responses")
        | reported(gemini=_GEMINI_LIMIT)
        | constructed("bedrock"),
        unstreamed=recorded_from("ollama", "chat anthropic ollama")
        | recorded_from("litellm", "responses")
        | reported(gemini=_GEMINI_LIMIT)
        | constructed("bedrock"),
    ),
    "withheld-disguised": Ending(
        "no call at all, and a normal finish",
        "withheld",
        "answer",
        at_limit=True,
        streamed=recorded_from("ollama", "responses")
        | recorded_from("litellm", "chat anthropic gemini")
        | constructed("bedrock ollama"),
        unstreamed=recorded_from("ollama", "responses")
        | recorded_from("litellm", "chat anthropic")
        | constructed("bedrock gemini ollama"),
    ),
    "withheld-drop": Ending(
        "no call at all, then a clean end of the body with no reason",
        "withheld",
        None,
        streamed=recorded_from("portkey", "chat"),
    ),
    "as-text-disguised": Ending(
        "the cut call as message text, and a normal finish",
        "as-text",
        "answer",
        at_limit=True,
        stand_in="length-as-text",
        streamed=recorded_from("ollama", "responses"),
        unstreamed=recorded_from("ollama", "responses"),
    ),
    "http-error": Ending(
        "an HTTP error in place of the reply",
        "withheld",
        "error",
        status=400,  # as `transformers serve` sends it. Others send 500, which SDKs first retry
        streamed=recorded_from("ollama", "chat responses anthropic ollama")
        | recorded_from("litellm", "gemini"),
        unstreamed=recorded_from("ollama", "anthropic")
        | recorded_from("transformers", "chat responses")
        | recorded_from("litellm", "gemini"),
    ),
    "complete-stop": Ending(
        "the whole call, labelled as the end of a plain answer",
        "whole",
        "answer",
        stand_in=CONTROL,
        streamed=recorded_from("portkey", "chat")
        | reported(bedrock=_BEDROCK_END_TURN)
        | constructed("anthropic"),
        unstreamed=recorded_from("portkey", "chat")
        | reported(bedrock=_BEDROCK_END_TURN)
        | constructed("anthropic"),
    ),
    "complete-no-done": Ending(
        "the whole call and its finish reason, without the final marker",
        "whole",
        "call",
        end_marker=False,
        stand_in=CONTROL,
        streamed=recorded_from("transformers", "chat") | constructed("anthropic bedrock"),
    ),
}
