"""What a confined run tries to reach or to start. A tool may swallow the failure, and then nothing else shows it ran.

The kernel pauses each `connect` and `execve` until the check has read its argument. Names are asked of a resolver
of our own, which knows none.
"""

import ctypes
import fcntl
import os
import platform
import select
import socket
import struct
from contextlib import suppress
from pathlib import Path

RESOLVER = "nameserver 127.0.0.1\n"

_CALLS = {"x86_64": (317, 42, 59), "aarch64": (277, 203, 221)}  # seccomp, connect, execve
_LOAD, _IF_EQUAL, _RETURN, _ALLOW, _NOTIFY = 0x20, 0x15, 0x06, 0x7FFF0000, 0x7FC00000
_SET_FILTER, _AT_FULL_SPEED, _WITH_LISTENER = 1, 4, 8
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NAME_CACHE = "/var/run/nscd/socket"  # the C library tries it before any look-up
_NO_SUCH_NAME = b"\x85\x83"


def listen() -> list[int]:
    """In the confined process: the descriptors for `read`. The second is missing where the kernel refuses it."""
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    resolver.bind(("127.0.0.1", 53))
    if platform.machine() not in _CALLS:
        return [resolver.detach()]
    seccomp, connect, execve = _CALLS[platform.machine()]
    rules = [(_LOAD, 0, 0, 0), (_IF_EQUAL, 2, 0, connect), (_IF_EQUAL, 1, 0, execve)]
    rules += [(_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    program = struct.pack("HP", len(rules), ctypes.addressof(code))
    numbers = map(ctypes.c_long, (seccomp, _SET_FILTER, _AT_FULL_SPEED | _WITH_LISTENER))
    calls: int = ctypes.CDLL(None).syscall(*numbers, program)
    return [resolver.detach(), *[calls] * (calls >= 0)]


def read(descriptor: int, is_resolver: bool) -> tuple[str, str] | None:
    """In the check: what was tried, and on what. It lets the run go on."""
    with suppress(OSError, IndexError, ValueError, struct.error):  # the process may have gone
        return _question(descriptor) if is_resolver else _system_call(descriptor)
    return None


def _question(descriptor: int) -> tuple[str, str]:
    with socket.socket(fileno=os.dup(descriptor)) as resolver:
        packet, asker = resolver.recvfrom(512, socket.MSG_DONTWAIT)
        resolver.sendto(packet[:2] + _NO_SUCH_NAME + packet[4:], asker)
    labels, at = [], 12
    while size := packet[at]:
        labels.append(packet[at + 1 : at + 1 + size].decode(errors="replace"))
        at += 1 + size
    return "tried to reach", ".".join(labels)


def _system_call(descriptor: int) -> tuple[str, str] | None:
    waiting = select.poll()
    waiting.register(descriptor, select.POLLIN)
    if not any(events & select.POLLIN for _, events in waiting.poll(0)):
        return None
    notice = bytearray(80)
    fcntl.ioctl(descriptor, _RECEIVE, notice)
    ticket, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice)
    connects = number == _CALLS[platform.machine()][1]
    try:
        with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
            data = os.pread(memory.fileno(), min(arguments[2], 128) if connects else 512, arguments[connects])
    finally:
        fcntl.ioctl(descriptor, _SEND, struct.pack("QqiI", ticket, 0, 0, _CONTINUE))
    if not connects:
        return "started", _text(data).rpartition("/")[2]
    [family], port = struct.unpack_from("H", data), int.from_bytes(data[2:4])
    if family == socket.AF_UNIX:
        path = _text(data[2:].lstrip(b"\0"))
        return None if path == _NAME_CACHE else ("tried to reach", path)
    host = socket.inet_ntop(family, data[4:8] if family == socket.AF_INET else data[8:24]) if port else ""
    ours = host == "127.0.0.1" and port == 53
    return ("tried to reach", f"{host}:{port}") if host and not ours else None


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace")
