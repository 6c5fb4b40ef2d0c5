"""The probe against a user's own endpoint, and what to do about the signs that it leaves."""

import json
import os
import re
from dataclasses import replace
from urllib.parse import quote, urlsplit

import msgspec

from benchlib.errors import UsageError
from benchlib.servers.format import LIMIT, WHOLE, Recording
from benchlib.servers.probe import ROOMY, Probe
from benchlib.wires import WIRES, wire_at
from benchlib.wires.questions import KEY_VARIABLES

NAME = "endpoint"  # its address is not stored
SMALL = 32  # tokens: past the start of the content, and far from its end
PROMPT_TOKENS = 700  # at most, with what a provider adds to describe a tool
TIME_LIMIT = 300.0


def plan(url: str, model: str, wire: str | None) -> list[Probe]:
    """`url` is the base that the wire's SDK takes, or a whole route, which then says which wire it is."""
    try:
        parts = urlsplit(url.strip().rstrip("/"))
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.username or parts.password or parts.query or parts.fragment:
        raise UsageError("--url takes an address like http://localhost:11434/v1, with no password or query")
    if not model.strip():
        raise UsageError("--url needs --model, the model's name at that endpoint")
    route = wire_at(parts.path)
    if route and wire not in (None, route.name):
        raise UsageError(f"--url is a route of the {route.name} wire, and --wire says {wire}")
    chosen = route or WIRES[wire or "chat"]
    path = re.sub(f"(/v1beta)?{route.path}$", "", parts.path) if route else parts.path or chosen.base_path
    key = os.environ.get(key_variable(chosen.name), "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{key_variable(chosen.name)} holds a character that no key has")
    # A local server takes any word as a key, and one as short as "x" would be blotted out of every reply.
    private = dict.fromkeys(
        [key, quote(key), key.replace("/", "\\/"), json.dumps(key)[1:-1]] * (len(key) > 7), "<key>"
    )
    source = Recording(server=NAME, version=model, wire=chosen.name, streamed=True, cause=WHOLE)
    base_url = parts._replace(path=path).geturl()
    probe = Probe(
        source, base_url, key, TIME_LIMIT, private | {parts.netloc: "<server>"}, model=model, forced=True
    )
    if str(parts.hostname).endswith((".openai.com", ".azure.com")):
        probe = replace(probe, limit_field="max_completion_tokens")
    return [probe, replace(probe, route=msgspec.structs.replace(source, streamed=False))]


def key_variable(wire: str) -> str:
    return next(filter(os.environ.get, KEY_VARIABLES[wire]), KEY_VARIABLES[wire][0])


def cost(probes: list[Probe]) -> str:
    requests, variable = 2 * len(probes), key_variable(probes[0].route.wire)
    return (
        f"Sending up to {requests} requests to {probes[0].base_url}, on the {probes[0].route.wire} wire: at most "
        f"{(ROOMY + SMALL) * len(probes):,} output tokens and about {PROMPT_TOKENS * requests:,} input tokens. "
        + (
            f"They carry the key in {variable}."
            if probes[0].key
            else f"They carry no key: {variable} is not set."
        )
    )


async def record(probes: list[Probe]) -> list[Recording]:
    recordings = []
    for probe in probes:
        recordings.append(control := await probe.control(WHOLE))
        if not control.fault:
            cut = await probe.ask(LIMIT, SMALL)
            if cut.call == "whole" or cut.status == 429:
                reason = "it was too busy (HTTP 429)" if cut.status == 429 else "it ignored the limit"
                cut = msgspec.structs.replace(cut, fault=f"nothing was cut: {reason}")
            recordings.append(cut)
    return recordings


def advice(cut: Recording) -> str:
    signs = cut.reading.signs(cut.limit)
    checks = {
        "parse the arguments strictly": signs.text,
        "stop at an error or any finish reason but a normal one": signs.label,
        "compare the count of output tokens with your limit": signs.count,
    }
    if not any(signs):
        return "No client can detect this cut. Use another route or server, or have the tool check its input."
    remedy = f"Before you run a call, {', or '.join(filter(checks.get, checks))}."
    if signs.text or signs.label:
        return remedy
    return f"{remedy} Nothing else shows the cut, so always send a limit, or use another route."
