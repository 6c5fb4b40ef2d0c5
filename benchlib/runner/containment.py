"""What a subject may see: a few variables, and on Linux no network but loopback and no other process."""

import ctypes
import fcntl
import os
import shutil
import socket
import struct
import subprocess
from functools import cache
from pathlib import Path

QUIET = {
    "LANG": "C.UTF-8",
    "PYTHONUTF8": "1",
    "NO_COLOR": "1",
    "TERM": "dumb",
    "NO_PROXY": "*",
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "ANONYMIZED_TELEMETRY": "False",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
SYSTEM_PATH = "/usr/bin:/bin"

_NETWORK = ["--user", "--map-root-user", "--net"]
# When the first process of a PID namespace ends, the kernel kills the rest, daemons included.
_PROCESSES = ["--pid", "--fork", "--kill-child", "--mount-proc"]
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 0x1
_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000


@cache
def confinement() -> list[str]:
    """The words that confine a command put after them; none where the kernel does not allow it."""
    if unshare := shutil.which("unshare", path=SYSTEM_PATH):
        for flags in (_NETWORK + _PROCESSES, _NETWORK):
            if subprocess.run([unshare, *flags, "true"], capture_output=True).returncode == 0:
                return [unshare, *flags]
    return []


def leave_network() -> None:
    """Move this process to a network with loopback only. The kernel refuses a process that has threads."""
    user, group = os.geteuid(), os.getegid()
    if ctypes.CDLL(None).unshare(_CLONE_NEWUSER | _CLONE_NEWNET) == 0:
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"{user} {user} 1"),
            ("gid_map", f"{group} {group} 1"),
        ):
            Path("/proc/self", name).write_text(text)
        raise_loopback()


def raise_loopback() -> None:
    """A new network namespace starts with loopback down."""
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
