"""The variables that tell a program where its providers are, and what the guard puts in them."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from .upstream import REGION, Upstream

# A provider's variables, and its own address. One that is unset follows the others, as SDKs fall back on them.
_PROVIDERS = {
    ("OPENAI_BASE_URL", "OPENAI_API_BASE"): "https://api.openai.com/v1",
    ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"): "https://api.anthropic.com",
    ("GOOGLE_GEMINI_BASE_URL",): "https://generativelanguage.googleapis.com",
    ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME",): f"https://bedrock-runtime.{REGION}.amazonaws.com",
    ("OLLAMA_HOST",): "http://127.0.0.1:11434",
}
# These have no one address, or their readers disagree on its path, so they are guarded where they are set.
_WHERE_SET = (
    *("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE", "GOOGLE_VERTEX_BASE_URL", "GEMINI_API_BASE"),
    *(
        "ANTHROPIC_API_BASE",
        "ANTHROPIC_VERTEX_BASE_URL",
        "ANTHROPIC_FOUNDRY_BASE_URL",
        "ANTHROPIC_BEDROCK_BASE_URL",
    ),
    *("OLLAMA_BASE_URL", "OLLAMA_API_BASE", "GROQ_BASE_URL", "OPENROUTER_BASE_URL", "OPENROUTER_API_BASE"),
)
# An unset variable would hide these from the program, so it follows them too.
_FALLBACKS = {
    "ANTHROPIC_BASE_URL": "ANTHROPIC_API_BASE",
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "AWS_ENDPOINT_URL",
}
# Vercel's SDK takes ANTHROPIC_BASE_URL to end in /v1, and Anthropic's takes it not to.
_IMPLIED_PATHS = {"https://api.anthropic.com": "/v1"}


class Address(NamedTuple):
    upstream: str
    user: str  # with its password and "@"
    rest: str  # the path and query

    def through(self, guard: str) -> str:
        return f"http://{self.user}{guard.removeprefix('http://')}{self.rest}"


def find(environment: Mapping[str, str], folder: Path, extra: list[str]) -> dict[str, Address]:
    """Where each variable points. Raises ValueError, which names the variable and never its value."""
    given = {name: value.strip() for name, value in environment.items() if value.strip()}
    if missing := [name for name in extra if name not in given]:
        raise ValueError(f"{missing[0]} is not set, so the guard cannot tell where it should forward to")
    urls = {name: given[name] for name in (*_WHERE_SET, *extra) if name in given}
    in_files = list(_dotenv_settings(folder))
    for names, default in _PROVIDERS.items():
        sources = (*names, _FALLBACKS.get(names[0], ""))
        shared = next((given[name] for name in sources if name in given), "")
        urls |= {name: given.get(name) or shared or default for name in names}
        for path, name, value in () if shared else in_files:
            # Whether the program loads the file is unknown, and either guess could send a key to the wrong host.
            if name in sources and value.rstrip("/") != default:
                raise ValueError(
                    f"{path} sets {name}, and the guard's own value would hide that from the program. "
                    f"Export {name} with the address that the program should reach"
                )
    return {name: _address(name, url) for name, url in urls.items()}


def without_proxy(environment: Mapping[str, str]) -> dict[str, str]:
    """A program that sent its requests for the guard to a proxy would never reach it."""
    changed = {}
    for name, other in (("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")):
        hosts = environment.get(name) or environment.get(other) or ""
        changed[name] = hosts if hosts == "*" else f"{hosts},127.0.0.1".lstrip(",")
    return changed


def _address(name: str, url: str) -> Address:
    try:
        if name == "OLLAMA_HOST" and "://" not in url:  # a host, a port, or both
            bare = urlsplit(f"//{url}")
            host = re.sub(r":\d*$", "", bare.netloc) or "127.0.0.1"
            url = f"http://{host}:{bare.port or 11434}{bare.path}"
        parts = urlsplit(url)
        user, at, host = parts.netloc.rpartition("@")
        origin = f"{parts.scheme}://{host}"
        Upstream(origin)
    except ValueError:
        raise ValueError(f"{name} must be an http:// or https:// address") from None
    rest = parts.path + (f"?{parts.query}" if parts.query else "")
    return Address(origin + _IMPLIED_PATHS.get(origin, ""), user + at, rest)


def _dotenv_settings(folder: Path) -> Iterator[tuple[Path, str, str]]:
    """Loaders take the nearest file, in this folder or above it."""
    for name in (".env", ".env.local"):
        if path := next(filter(Path.is_file, (one / name for one in (folder, *folder.parents))), None):
            try:
                text = path.read_text("utf-8-sig", "replace")
            except PermissionError:
                continue  # nor can the program read it
            for key, value in re.findall(
                r"""(?m)^[ \t]*(?:export +)?(\w+)[ \t]*=[ \t]*["']?([^\s"'#]+)""", text
            ):
                yield path, key, value
