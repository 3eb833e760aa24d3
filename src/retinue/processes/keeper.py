"""A small process that starts one agent's commands, and ends all that descend from them when the engine hangs up.

It runs as a script on the standard library alone, with a socket as stdin. Because it is a subreaper, `nohup` and
`setsid` do not escape it, and because it watches the socket, it acts even when the engine was killed.
"""

import marshal
import os
import select
import signal
import socket
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
# Landlock's system calls.
_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
# Landlock's rights: to read a file; to write, truncate, make, remove and move; and those that apply to a single file.
_READ = 0x0004
_WRITE = 0x7FF2
_OF_FILES = 0x4006
# Time for Git and its like to remove their lock files before SIGKILL.
_GRACE_SECONDS = 0.1
# An agent's `pkill python` must not end the keeper.
_IGNORED = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGPIPE, signal.SIGXFSZ)


class Keeper:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._command: int | None = None
        self._groups: set[int] = set()

    def serve(self) -> None:
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        while True:
            if woken in select.select([self._channel.fileno(), woken], [], [])[0]:
                os.read(woken, 4096)
                self._reap()
                continue
            header, fds, _, _ = socket.recv_fds(self._channel, 4, 2)
            if not header:
                return
            argv, cwd, env, rules = marshal.loads(self._channel.recv(int.from_bytes(header), socket.MSG_WAITALL))
            if rules:
                landlock(*rules)
            self._start(argv, cwd, env, *fds)

    def end_everything(self) -> None:
        self._command = None
        deadline = time.monotonic() + _GRACE_SECONDS
        self._signal_all(signal.SIGTERM)
        while self._reap() and time.monotonic() < deadline:
            time.sleep(0.005)
        # A process may fork between a scan and its death, so go on until a scan finds nothing that can be killed.
        while self._signal_all(signal.SIGKILL) and time.monotonic() < deadline + 5:
            time.sleep(0.002)

    def _start(self, argv: list[str], cwd: str, env: dict[str, str], output: int, talk: int | None = None) -> None:
        """Start a command, with the socket `talk` as its stdin and stdout.

        Without one, stdin is empty and stdout goes with stderr.
        """
        given = [output] if talk is None else [output, talk]
        for descriptor in given:
            os.set_inheritable(descriptor, False)
        streams: list[tuple[object, ...]] = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0) if talk is None else (os.POSIX_SPAWN_DUP2, talk, 0),
            (os.POSIX_SPAWN_DUP2, given[-1], 1),
            (os.POSIX_SPAWN_DUP2, output, 2),
        ]
        try:
            os.chdir(cwd)
            self._command = os.posix_spawn(argv[0], argv, env, file_actions=streams, setsid=True, setsigdef=_IGNORED)
        except (OSError, ValueError) as error:
            os.write(output, f"cannot start the command: {error}".encode(errors="replace"))
            self._channel.sendall(b"exited 126\n")
        else:
            self._groups.add(self._command)
            self._channel.sendall(b"started %d\n" % self._command)
        finally:
            for descriptor in given:
                os.close(descriptor)

    def _reap(self) -> bool:
        """Collect the dead, and say if the command `exited`, or `left` others running. Returns whether any lives."""
        status = None
        any_lives = True
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._command:
                    status = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            any_lives = False
        if status is not None:
            self._command = None
            self._groups = {group for group in self._groups if _signal(-group, 0)}
            self._channel.sendall(b"%s %d\n" % (b"left" if any_lives or self._groups else b"exited", status))
        return any_lives

    def _signal_all(self, number: int) -> int:
        any_child = self._reap()
        if sys.platform != "linux":
            return sum(_signal(-group, number) for group in self._groups)
        return sum(_signal(pid, number) for pid in _descendants()) if any_child else 0


def landlock(writable: list[str], readable: list[str]) -> None:
    """Confine this thread and all that it will start. If that fails, the keeper ends and no command runs."""
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)

    def checked(result: int) -> int:
        if result < 0:
            raise OSError(ctypes.get_errno(), "Landlock")
        return result

    ruleset = checked(libc.syscall(_CREATE_RULESET, (_READ | _WRITE).to_bytes(8, sys.byteorder), 8, 0))
    for paths, access in (writable, _WRITE), (readable, _READ):
        for path in paths:
            try:
                handle = os.open(path, os.O_PATH)
            except OSError:
                continue
            allowed = access if os.path.isdir(path) else access & _OF_FILES
            rule = allowed.to_bytes(8, sys.byteorder) + handle.to_bytes(4, sys.byteorder)
            libc.syscall(_ADD_RULE, ruleset, 1, rule, 0)  # a rule that is refused only allows less
            os.close(handle)
    try:
        checked(libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        checked(libc.syscall(_RESTRICT_SELF, ruleset, 0))
    finally:
        os.close(ruleset)


def _signal(target: int, number: int) -> bool:
    try:
        os.kill(target, number)
    except OSError:
        return False
    return True


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:
                parent = int(stat.read().rpartition(b")")[2].split()[1])
                children.setdefault(parent, []).append(int(name))
        except (OSError, IndexError):
            continue
    found = [os.getpid()]
    for pid in found:
        found += children.get(pid, ())
    return found[1:]


def main() -> None:
    for number in _IGNORED:
        signal.signal(number, signal.SIG_IGN)
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    keeper = Keeper(socket.socket(fileno=0))
    try:
        keeper.serve()
    finally:
        keeper.end_everything()
        os.write(1, b".")  # into the lock file, whose time then says when the last process ended


if __name__ == "__main__":
    main()
