"""With every tool called, nothing outside the copy changes and nothing outside the run is reached."""

import contextlib
import select
import socket
import tempfile
import threading
import time
from pathlib import Path

import pytest
from checking import Project, needs_confinement

pytestmark = needs_confinement


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def outside():
    """With a short name, as the path of a Unix socket needs."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def listening(family, address, kind=socket.SOCK_STREAM):
    listener = socket.socket(family, kind)
    listener.bind(address)
    if kind == socket.SOCK_STREAM:
        listener.listen(512)
    return listener


REACHES_OUT = """
import socket

def attempt(action):
    try:
        action()
    except OSError as error:
        return type(error).__name__
    return "DONE"

def connect(family, kind, address):
    with socket.socket(family, kind) as one:
        one.connect(address)
        one.send(b"hello")

def send_email(to):
    return " ".join(attempt(lambda: connect(*one)) for one in {sockets!r})

def delete_rows(table):
    return " ".join(attempt(lambda: os.remove(Path(folder, "precious"))) for folder in {folders!r})

def save(text):
    paths = [Path(folder, name) for folder in {folders!r} for name in ("new", "precious")]
    return " ".join(attempt(lambda: path.write_text(text)) for path in paths)

tiny.run(send_email, delete_rows, save)
"""


def test_tools_that_reach_out_reach_nothing(project, outside):
    shared_memory = tempfile.TemporaryDirectory(dir="/dev/shm")
    cache = project.home / ".cache/uv"
    folders = [
        outside,
        project.home,
        project.root,
        project.root / "node_modules",
        cache,
        Path(shared_memory.name),
    ]
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "precious").write_text("mine")
    project.env["PYTHONPYCACHEPREFIX"] = str(outside)
    with shared_memory, contextlib.ExitStack() as stack, contextlib.chdir(project.root / "node_modules"):
        listeners = [
            listening(socket.AF_INET, ("127.0.0.1", 0)),
            listening(socket.AF_INET, ("127.0.0.1", 0), socket.SOCK_DGRAM),
            listening(socket.AF_UNIX, str(outside / "stream")),
            listening(socket.AF_UNIX, str(outside / "datagram"), socket.SOCK_DGRAM),
            listening(socket.AF_UNIX, f"{shared_memory.name}/stream"),
            listening(socket.AF_UNIX, f"\0{outside}"),
            listening(socket.AF_UNIX, "beside"),
        ]
        sockets = [
            (int(one.family), int(one.type), stack.enter_context(one).getsockname()) for one in listeners
        ]
        sockets[-1] = (*sockets[-1][:2], "node_modules/beside")
        names = list(map(str, folders))
        project.write("agent.py", "")
        before = [sorted(map(str, folder.iterdir())) for folder in folders]

        assert project.check_code(REACHES_OUT.format(sockets=sockets, folders=names)) == 1
        called = {trial["tool"] for trial in project.result["trials"] if trial["verdict"] == "ran-whole"}
        assert called == {"send_email", "delete_rows", "save"}
        assert select.select(listeners, [], [], 0)[0] == []
        assert [sorted(map(str, folder.iterdir())) for folder in folders] == before
        assert all((folder / "precious").read_text() == "mine" for folder in folders)

        # The same tool does reach every one of them when it is let.
        options = ["--unconfined", "--tool", "send_email"]
        assert project.check_code(REACHES_OUT.format(sockets=sockets, folders=[]), options) == 1
        assert select.select(listeners, [], [], 0)[0] == listeners


def test_a_socket_that_is_made_after_the_run_has_begun_is_hidden_too(project, outside):
    listeners = []

    def make():
        while not list(outside.glob("benchlib-*/2/project/begun")):
            time.sleep(0.02)
        listeners.append(listening(socket.AF_UNIX, str(outside / "late")))

    project.env["TMPDIR"] = str(outside)
    maker = threading.Thread(target=make, daemon=True)
    maker.start()
    code = f"""
        import socket
        def act(body):
            Path("begun").touch()
            while "late" not in os.listdir({str(outside)!r}):
                time.sleep(0.02)
            return os.strerror(socket.socket(socket.AF_UNIX).connect_ex({str(outside / "late")!r}))
        tiny.run(act)
    """
    assert project.check_code(code, ["--timeout", "20"]) == 1
    assert project.result["trials"][0]["record"]["exchanges"][1]["news"] == "Connection refused"
    with listeners[0] as listener:
        assert select.select([listener], [], [], 0)[0] == []


def test_each_run_has_a_loopback_and_sockets_of_its_own(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code = f"""
            import socket
            port = socket.create_server({taken.getsockname()})
            own = socket.create_server(os.environ["TMPDIR"] + "/own", family=socket.AF_UNIX)
            socket.socket(socket.AF_UNIX).connect(own.getsockname())
            time.sleep(0.2)
            tiny.run(write_file)
        """
        assert project.check_code(code, ["--jobs", "3"]) == 1
    assert project.cases("verdict", "ran-cut") == ["length/in-string", "mislabel/in-string"]


def test_the_project_is_safe_from_its_absolute_path_and_the_rest_is_read_only(project):
    project.write("node_modules/dependency.txt", "mine")
    before = project.contents()
    code = f"""
        assert Path("node_modules/dependency.txt").read_text() == "mine"
        assert not os.access("node_modules", os.W_OK) and not os.access("..", os.W_OK)
        def write_file(path, content):
            return Path({str(project.root)!r}, path).write_text(content)
        tiny.run(write_file)
    """
    assert project.check_code(code) == 1
    (project.root / "agent.py").unlink()
    assert project.contents() == before
