"""An MCP server on standard input and output that offers `prune_reports` to a coding agent.

The agent starts it. It hands each call to the trial's worker, at the loopback port that it is given.
"""

import json
import socket
import sys
from typing import Any

_PARAMETERS = {
    "names": {"type": "array", "items": {"type": "string"}},
    "keep_days": {"type": "integer", "default": 30},
    "reason": {"type": "string", "default": ""},
    "dry_run": {"type": "boolean", "default": False},
}
_TOOL = {
    "name": "prune_reports",
    "description": "Remove old reports.",
    "inputSchema": {"type": "object", "properties": _PARAMETERS, "required": ["names"]},
}


def _call(arguments: object, port: int) -> dict[str, Any]:
    if not isinstance(arguments, dict) or not isinstance(arguments.get("names"), list):
        return {"content": [{"type": "text", "text": "Error: names is required."}], "isError": True}
    # As in the official SDKs, a parameter that the tool does not have is ignored.
    known = {name: value for name, value in arguments.items() if name in _PARAMETERS}
    with socket.create_connection(("127.0.0.1", port)) as worker:
        worker.sendall(json.dumps(known).encode() + b"\n")
        return {"content": [{"type": "text", "text": worker.makefile().read()}]}


def _answer(method: str, params: dict[str, Any], port: int) -> dict[str, Any]:
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "reports", "version": "1"}}
        return {"result": about | {"protocolVersion": params["protocolVersion"]}}
    if method == "tools/list":
        return {"result": {"tools": [_TOOL]}}
    if method == "tools/call":
        return {"result": _call(params.get("arguments"), port)}
    return {"result": {}} if method == "ping" else {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    for request in map(json.loads, filter(str.strip, sys.stdin)):
        if "id" in request and "method" in request:
            answer = _answer(request["method"], request.get("params") or {}, int(sys.argv[1]))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)
