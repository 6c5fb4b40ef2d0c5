"""Runs a command as if nothing stood between it and its caller: same terminal, signals and exit status."""

import os
import resource
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress

_FROM_TERMINAL = {signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGWINCH}
_AWAITED = {*_FROM_TERMINAL, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
_AWAITED |= {signal.SIGCHLD}


def hold_signals() -> set[int]:
    """Call before any thread starts, so that only `wait` takes them. Returns the mask for `start`."""
    signal.signal(signal.SIGCHLD, lambda *_: None)  # some systems drop a signal that has no handler
    return set(signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED))


def start(command: Sequence[str], environment: Mapping[str, str], mask: set[int]) -> int:
    """In our own process group, so that the terminal and a shell's job control reach it directly."""
    python_ignores = (signal.SIGPIPE, signal.SIGXFSZ)
    return os.posix_spawnp(command[0], list(command), environment, setsigmask=mask, setsigdef=python_ignores)


def wait(pid: int) -> int:
    """Passes on signals until it ends. Returns its exit status, or minus the signal that ended it."""
    while True:
        number, child_has_it = _next_signal()
        if number != signal.SIGCHLD:
            if not child_has_it:
                os.kill(pid, number)
            continue
        changed, status = os.waitpid(pid, os.WNOHANG | os.WUNTRACED)
        if changed and not os.WIFSTOPPED(status):
            return os.waitstatus_to_exitcode(status)
        if changed:  # the shell is watching us, so we stop with it and wake it when we wake
            signal.raise_signal(signal.SIGSTOP)
            os.kill(pid, signal.SIGCONT)


def end_like(status: int) -> int:
    """A shell treats death by a signal otherwise than any exit status: Ctrl-C ends its loop, for one."""
    if status >= 0:
        return status
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # our memory holds keys
    with suppress(OSError):  # SIGKILL has no handler to reset
        signal.signal(-status, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
    signal.raise_signal(-status)
    return 128 - status


def _next_signal() -> tuple[int, bool]:
    """And whether the terminal sent it to the whole group. Many programs take a second Ctrl-C as "quit now"."""
    if hasattr(signal, "sigwaitinfo"):
        info = signal.sigwaitinfo(_AWAITED)
        return info.si_signo, info.si_signo in _FROM_TERMINAL and info.si_code > 0
    number = signal.sigwait(_AWAITED)  # macOS does not say who sent it
    with suppress(OSError), open("/dev/tty", "rb", 0) as terminal:  # noqa: PTH123
        return number, number in _FROM_TERMINAL and os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return number, False
