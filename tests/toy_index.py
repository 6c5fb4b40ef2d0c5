"""A package index on loopback, with dated releases of a toy framework whose parser is a package of its own.

The toy tests how releases are found and installed, and is never a subject of the study.
"""

import io
import json
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

STRICT = "from json import loads as parse\n"
LENIENT = (
    "import json\ndef parse(text):\n    return json.loads(text if text.endswith('}') else text + '\"}')\n"
)
LOOP = "from toycore import parse\n"

# name, version, day in 2025, source, requirements, yanked
RELEASES = [
    ("toycore", "1.0", "01-01", LENIENT, [], False),
    ("toyloop", "1.0", "01-02", "", [], False),  # it has no `parse` yet
    ("toyloop", "1.1", "02-01", LOOP, ["toycore"], False),
    ("toyloop", "1.2", "03-01", LOOP, ["toycore"], False),
    ("toyloop", "1.3", "04-01", LOOP, ["toycore>=9"], False),  # it cannot be installed
    ("toyloop", "1.4", "05-01", LOOP, ["toycore"], False),
    ("toyloop", "1.5", "05-15", LOOP, ["toycore"], True),
    ("toyloop", "2.0b1", "05-20", LOOP, ["toycore"], False),
    ("toycore", "2.0", "06-01", STRICT, [], False),
    ("toyloop", "2.0", "06-01", LOOP, ["toycore"], False),
    ("toyloop", "1.4.1", "06-15", LOOP, ["toycore"], False),  # a backport
    ("toyextra", "1.0", "06-20", "", [], False),
    ("toyloop", "2.1", "07-01", LOOP, ["toycore"], False),
]

ADAPTER = """
from toyloop import parse

def finish(trial, choice):
    for call in choice["message"].get("tool_calls", ()):
        trial.tool(**parse(call["function"]["arguments"]))
    return "Finished."
"""


def wheel(name, version, source, requirements=()):
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {one}\n" for one in requirements)
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as packed:
        packed.writestr(f"{name}.py", source)
        packed.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
        )
        packed.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        packed.writestr(
            f"{info}/RECORD", f"{name}.py,,\n{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n"
        )
    return f"{name}-{version}-py3-none-any.whl", data.getvalue()


@contextmanager
def serving(releases):
    """Yields its address. The list of releases may be changed meanwhile."""

    class Index(BaseHTTPRequestHandler):
        def do_GET(self):
            wanted, files, body = self.path.strip("/").rpartition("/")[2], [], None
            for name, version, day, source, requirements, yanked in releases:
                file, data = wheel(name, version, source, requirements)
                body = data if wanted == file else body
                entry = {"filename": file, "url": f"/{file}", "hashes": {}, "yanked": yanked}
                files += [entry | {"upload-time": f"2025-{day}T12:00:00Z"}] if wanted == name else []
            body = (
                body or json.dumps({"meta": {"api-version": "1.1"}, "name": wanted, "files": files}).encode()
            )
            self.send_response(200)
            self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Index) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/simple"
        server.shutdown()
