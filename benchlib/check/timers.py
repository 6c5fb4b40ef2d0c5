"""When a program that is waiting for a stalled reply will next wake by itself: that may be its own timeout."""

import json
import platform
import signal
import struct
import time
from pathlib import Path

from benchlib.runner import processes

PATIENCE = 12.0  # for a program whose timeout may be hidden behind an earlier timer
_MARGIN = 2.0

# The system calls that sleep: which argument is the timeout, and whether it is in milliseconds or points to seconds.
_SLEEPS = {
    "poll": (2, "ms"),
    "epoll_wait": (3, "ms"),
    "select": (4, "seconds"),
    "ppoll": (2, "seconds"),
    "epoll_pwait2": (3, "seconds"),
    "nanosleep": (0, "seconds"),
    "clock_nanosleep": (2, "seconds"),
    "futex": (3, "seconds"),
}
_NUMBERS = {
    "x86_64": {
        7: "poll",
        23: "select",
        35: "nanosleep",
        202: "futex",
        230: "clock_nanosleep",
        232: "epoll_wait",
    }
    | {270: "select", 271: "ppoll", 281: "epoll_wait", 441: "epoll_pwait2"},
    "aarch64": {22: "epoll_wait", 72: "select", 73: "ppoll", 98: "futex", 101: "nanosleep"}
    | {115: "clock_nanosleep", 441: "epoll_pwait2"},
}
_FUTEX_UNTIL, _FUTEX_REALTIME = 9, 256


class _Awake(Exception):
    pass


def folder_of(run: Path) -> Path:
    """Where Node lists its timers. It exists only for a run that stalls."""
    return run.with_suffix(".timers")


def node_options(run: Path, given: str) -> dict[str, str]:
    preload = json.dumps(str(Path(__file__).with_suffix(".cjs")), ensure_ascii=False)
    return {"NODE_OPTIONS": f"{given} --require {preload}", "BENCHLIB_TIMERS": str(folder_of(run))}


def worth_waiting(keeper: int, run: Path, time_left: float) -> float | None:
    """Seconds from now, or None while it is awake. A timer that is due after the time limit is as good as none."""
    try:
        pids = [keeper, *(process.pid for process in processes.descendants(keeper))]
        due = [
            one for pid in pids for one in _timers(Path("/proc", str(pid)), folder_of(run)) if one < time_left
        ]
    except (_Awake, ProcessLookupError):
        return None
    except (OSError, KeyError):  # no way to look on this system
        return PATIENCE
    return max(PATIENCE, max(due) + _MARGIN) if due else 0.0


def _timers(process: Path, listed: Path) -> list[float]:
    numbers = _NUMBERS[platform.machine()]
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    if status["State"].split()[0] == "Z":
        return []
    if (own_list := listed / status["NSpid"].split()[-1]).exists():
        return list(map(float, own_list.read_text().split()))
    # These two kinds of timer do not say when they are due.
    alarm = int(status["SigCgt"], 16) >> (signal.SIGALRM - 1) & 1
    found = [0.0] * (alarm or any("timerfd" in str(one.readlink()) for one in (process / "fd").iterdir()))
    for thread in (process / "task").iterdir():
        number, *words = (thread / "syscall").read_text().split()
        if number in ("running", "-1"):
            raise _Awake
        if name := numbers.get(int(number)):
            found += _timeout(process, name, [int(word, 16) for word in words])
    return found


def _timeout(process: Path, name: str, arguments: list[int]) -> list[float]:
    place, unit = _SLEEPS[name]
    if unit == "ms":
        milliseconds = arguments[place] & 0xFFFFFFFF
        return [milliseconds / 1000] if milliseconds < 2**31 else []
    if not arguments[place]:
        return []
    with (process / "mem").open("rb", buffering=0) as memory:
        memory.seek(arguments[place])
        [seconds] = struct.unpack("q", memory.read(8))
    if name == "futex" and arguments[1] & 0x7F == _FUTEX_UNTIL:
        seconds -= time.time() if arguments[1] & _FUTEX_REALTIME else time.monotonic()
    elif name == "clock_nanosleep" and arguments[1]:
        seconds -= time.clock_gettime(arguments[0])
    return [seconds + 1]
