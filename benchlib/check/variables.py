"""The user's variables and .env files: which become dummies, and which values are masked."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote

from dotenv.parser import parse_stream

from benchlib.errors import UsageError
from benchlib.wires import WIRES

# Values hold {origin} and {key}. An empty one means that the variable is unset.
PROVIDERS = {name: value for wire in WIRES.values() for name, value in wire.variables.items()} | {
    # Gateways, and LiteLLM's own names for the providers.
    **dict.fromkeys(("OPENROUTER_BASE_URL", "OPENROUTER_API_BASE"), "{origin}/api/v1"),
    **dict.fromkeys(("LITELLM_PROXY_API_BASE", "LITELLM_BASE_URL", "LITELLM_API_BASE"), "{origin}/v1"),
    **dict.fromkeys(
        ("ANTHROPIC_API_BASE", "AZURE_API_BASE", "GEMINI_API_BASE", "OLLAMA_API_BASE"), "{origin}"
    ),
    **dict.fromkeys(("OPENROUTER_API_KEY", "LITELLM_PROXY_API_KEY"), "{key}"),
}
DUMMY_KEY = "benchlib-dummy-key"

_ASSIGNMENT = re.compile(r"^(\ufeff?[ \t]*(?:export[ \t]+)?(\w+))[ \t]*=[^\r\n]*", re.MULTILINE)

_PROVIDER = (
    "OPEN_?AI|OAI|GPT|ANTHROPIC|CLAUDE|AZURE|BEDROCK|GOOGLE|GEMINI|VERTEX|OLLAMA|OPEN_?ROUTER|MISTRAL|COHERE|GROQ"
    "|GROK|TOGETHER|FIREWORKS|DEEPSEEK|DEEPINFRA|PERPLEXITY|CEREBRAS|REPLICATE|NVIDIA|DASHSCOPE|MOONSHOT|HUGGING"
    "|PORTKEY|GATEWAY|LLM|MODEL|INFERENCE|PROVIDER|(?<![A-Z])(?:HF|X?AI|AWS|NIM)(?![A-Z])"
)
_KEY_NAME = re.compile(rf"API_?KEY|(?:{_PROVIDER}).*(?:KEY|TOKEN|SECRET)(?![A-Z])", re.IGNORECASE)
_NOT_A_KEY = re.compile(r"_(FILE|PATH|DIR|URL|NAME|HEADER|LIMIT|ENV)$", re.IGNORECASE)
_KEY_VALUE = re.compile(
    r"(sk-|AIza|AKIA|ASIA|ABSK|gsk_|xai-|hf_|nvapi-|pplx-|r8_|csk-|fw_|tgp_)[\w+/=.-]{8,}"
)
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|PW|PIN|AUTH|CRED", re.IGNORECASE)
# Masking these would garble the program's messages, and hide nothing.
_PLAIN_VALUE = re.compile(r"true|false|none|null|debug|info|warn|warning|error|dumb", re.IGNORECASE)

Variables = list[tuple[str, str]]  # a name can have several values, in several files


def is_dotenv(path: Path) -> bool:
    return bool(re.fullmatch(r"\.env([.-].*|rc)?|.*\.env", path.name, re.IGNORECASE)) and path.is_file()


def gather(environment: Mapping[str, str], root: Path, inside: Iterable[Path] = ()) -> Variables:
    """Loaders of .env files look in parent folders too."""
    found = list(environment.items())
    nearby = (path for folder in (root, *root.parents) for path in folder.glob("*.[eE][nN][vV]*"))
    for path in filter(is_dotenv, {*inside, *nearby}):
        try:
            text = path.read_text("utf-8-sig", "replace")
        except PermissionError:
            continue  # nor can the program read it
        # An old key in a comment is still a secret.
        for binding in parse_stream(io.StringIO(re.sub(r"(?m)^[ \t]*#+[ \t]*(?=\w+=)", "", text))):
            name, _, raw = binding.original.string.strip().partition("=")
            found += [(binding.key or name, value) for value in (binding.value, raw.strip(" '\"")) if value]
    return found


def overrides(variables: Variables, environment: Mapping[str, str]) -> dict[str, str]:
    """A provider's key is known by its variable's name, by its own form, or by being the same as such a key."""
    keys = {
        value
        for name, value in variables
        if _KEY_VALUE.fullmatch(value)
        or (_KEY_NAME.search(name) and not _NOT_A_KEY.search(name) and not _is_setting(value))
    }
    dummies = {name: "{key}" for name, value in variables if value in keys}
    proxies = {name: "" for name in environment if name.upper().endswith("_PROXY")}
    return dummies | proxies | PROVIDERS | {"NO_PROXY": "*"}


def addresses(options: Iterable[str], variables: Variables) -> dict[str, str]:
    """For each NAME or NAME=/path. The path is otherwise that of the address which the variable holds, or /v1."""
    found = {}
    for option in options:
        if not (match := re.fullmatch(r"([A-Za-z_]\w*)(?:=(/\S*))?", option)):
            raise UsageError(
                "--env takes the name of a variable that holds the model's address, as NAME or NAME=/path"
            )
        held = [value for name, value in variables if name == match[1]]
        paths = [path[1] for value in held if (path := re.match(r"https?://[^/?#]+([^?#\s]*)", value))]
        found[match[1]] = "{origin}" + (match[2] or next(iter(paths), "/v1"))
    return found


def filled(overrides: Mapping[str, str], origin: str) -> dict[str, str]:
    return {
        name: value.replace("{origin}", origin).replace("{key}", DUMMY_KEY)
        for name, value in overrides.items()
    }


def disarmed(dotenv: bytes, overrides: Mapping[str, str]) -> bytes:
    """A program may let its .env file win over the environment, so the copy says the same as that."""

    def rewrite(line: re.Match[str]) -> str:
        value = overrides.get(line[2], overrides.get(line[2].upper()))
        return line[0] if value is None else f"{line[1]}={value}" if value else ""

    return _ASSIGNMENT.sub(rewrite, dotenv.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def secrets(variables: Variables) -> list[str]:
    """Every value that could be one, in each form that a program is likely to print."""
    found = set()
    for name, value in variables:
        for part in _parts(value):
            long_enough = len(part) >= (3 if _SECRET_NAME.search(name) else 4)
            if long_enough and not _PLAIN_VALUE.fullmatch(part) and not _is_folder(part):
                data = part.encode(errors="replace")
                found |= {
                    part,
                    repr(part)[1:-1],
                    json.dumps(part)[1:-1],
                    quote(data, safe=""),
                    quote_plus(data),
                }
    return sorted(one.encode(errors="replace").decode() for one in found)


def _parts(value: str) -> Iterator[str]:
    """The value, its lines, and the passwords in an address or a JSON text."""
    yield value
    yield from map(str.strip, value.splitlines())
    for password in re.findall(r"://[^:/@\s]*:([^@\s]+)@", value):
        yield from (password, unquote(password))
    yield from re.findall(rf"(?i)(?:{_SECRET_NAME.pattern})\w*\"?\s*[=:]\s*\"?([^\"&;,\s]+)", value)


def _is_setting(value: str) -> bool:
    return not value or (value.isdecimal() and len(value) < 8) or bool(_PLAIN_VALUE.fullmatch(value))


def _is_folder(value: str) -> bool:
    return value.startswith("/") and os.path.isdir(value)  # noqa: PTH112 - Path.is_dir raises on a long name
