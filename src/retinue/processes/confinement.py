"""Limiting what commands can write and read: Landlock or bubblewrap on Linux, and Seatbelt on macOS."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec import Struct

from retinue.errors import WorkspaceError

Method = Literal["landlock", "bubblewrap", "seatbelt"]
_LANDLOCK_CREATE_RULESET = 444
# Earlier versions cannot stop a file from being truncated.
_OLDEST_LANDLOCK = 3
_SANDBOX_EXEC = "/usr/bin/sandbox-exec"


class Policy(Struct, frozen=True):
    """What a command may write and read, as real paths.

    Only `writable` can be written. `hidden` and `unreadable` cannot be read, unless `shown`.
    """

    writable: tuple[str, ...]
    # The user's tree, for a command that works in a copy of it. What is writable within it can be read.
    hidden: str | None = None
    shown: tuple[str, ...] = ()
    # Credentials, which stay closed even within what is writable.
    unreadable: tuple[str, ...] = ()

    @property
    def shown_credentials(self) -> list[str]:
        return [path for path in self.shown if _is_within(path, self.unreadable)]


@cache
def method() -> Method | None:
    """The first method that is seen to work. A container may offer one, and then refuse it or not enforce it."""
    if sys.platform == "darwin":
        return "seatbelt" if _confines("seatbelt") else None
    if _landlock_confines():
        return "landlock"
    return "bubblewrap" if shutil.which("bwrap") and _confines("bubblewrap") else None


def require_method() -> None:
    if method() is None:
        cure = "" if sys.platform == "darwin" else "install bubblewrap, use Linux 6.2 or newer, or "
        raise WorkspaceError(
            f"this system cannot confine a shell; {cure}set `sandbox = false` in config.toml to let agents run "
            "commands with all of your rights"
        )


def _landlock_confines() -> bool:
    import ctypes

    from retinue.processes.keeper import landlock

    def is_write_refused() -> bool:
        landlock([], ["/"])
        try:
            os.close(os.open(os.devnull, os.O_WRONLY))
        except PermissionError:
            return True
        return False

    if ctypes.CDLL(None).syscall(_LANDLOCK_CREATE_RULESET, None, 0, 1) < _OLDEST_LANDLOCK:
        return False
    # Landlock binds only the thread that asks for it, and this one ends here.
    with suppress(OSError), ThreadPoolExecutor(1) as thread:
        return thread.submit(is_write_refused).result()
    return False


def _confines(candidate: Method) -> bool:
    """Whether a command runs under rules of every kind, and is held to them."""
    with tempfile.TemporaryDirectory() as name, suppress(OSError, subprocess.SubprocessError):
        folder = Path(name).resolve()
        for inner in "open", "hidden":
            (folder / inner).mkdir()
        (folder / "open/secret").write_text("secret")
        policy = Policy((f"{folder}/open", "/dev"), f"{folder}/hidden", unreadable=(f"{folder}/open/secret",))
        script = "echo > open/new; (echo > new); cat open/secret"
        argv = [*_wrapper(candidate, policy, str(folder)), "/bin/sh", "-c", script]
        printed = subprocess.run(argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=10).stdout
        return (folder / "open/new").exists() and not (folder / "new").exists() and not printed
    return False


def landlock_rules(policy: Policy | None) -> tuple[list[str], list[str]] | None:
    """What the keeper should allow: the paths to write, and the paths to read."""
    if policy is None or method() != "landlock":
        return None
    closed = [*filter(None, [policy.hidden]), *policy.unreadable]
    opened = [*policy.shown, *policy.writable]
    readable = [*_all_but(closed, "/"), *(part for path in opened for part in _all_but(policy.unreadable, path))]
    return list(policy.writable), [*readable, *policy.shown_credentials]


def _all_but(closed: Sequence[str], path: str) -> Iterator[str]:
    """The parts of `path` that are not `closed`.

    Landlock can only allow, so a folder that holds something closed is allowed entry by entry.
    """
    if _is_within(path, closed):
        return
    inside = [each for each in closed if _is_within(each, [path])]
    if not inside:
        yield path
        return
    with suppress(PermissionError), os.scandir(path) as entries:
        for entry in entries:
            if not entry.is_symlink():
                yield from _all_but(inside, entry.path)


def _is_within(path: str, folders: Sequence[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for folder in folders)


def wrapper(policy: Policy | None, cwd: str) -> list[str]:
    """What to put in front of a command, where the keeper does not confine it itself."""
    return [] if policy is None else _wrapper(method(), policy, cwd)


def _wrapper(chosen: Method | None, policy: Policy, cwd: str) -> list[str]:
    match chosen:
        case "seatbelt":
            return seatbelt_arguments(policy)
        case "bubblewrap":
            return _bubblewrap_arguments(policy, cwd)
    return []


def _bubblewrap_arguments(policy: Policy, cwd: str) -> list[str]:
    """The `bwrap` command for a policy. Each mount covers those before it."""
    argv = [shutil.which("bwrap") or "bwrap", "--ro-bind", "/", "/"]
    covered = [policy.hidden] if policy.hidden else []
    if policy.hidden:
        argv += "--tmpfs", policy.hidden
    for path in policy.shown:
        argv += "--ro-bind-try", path, path
    for path in policy.writable:
        argv += "--dev-bind-try", path, path
    for path in policy.unreadable:
        if os.path.isdir(path):
            argv += "--tmpfs", path
            covered.append(path)
        elif os.path.exists(path):
            argv += "--ro-bind", os.devnull, path  # a device cannot be opened on such a mount
    for path in policy.shown_credentials:
        argv += "--ro-bind-try", path, path
    for path in covered:
        argv += "--remount-ro", path
    return [*argv, "--cap-drop", "ALL", "--chdir", cwd]


def seatbelt_arguments(policy: Policy) -> list[str]:
    """The `sandbox-exec` command for a policy.

    Of the rules for one operation, the last that matches wins. Paths are parameters, so none needs quoting.
    """
    parameters: list[str] = []
    rules = ["(version 1)", "(allow default)", "(deny file-write*)"]

    def add_rules(action: str, paths: Sequence[str]) -> None:
        for path in paths:
            name = f"P{len(parameters)}"
            rules.append(f'({action} (subpath (param "{name}")))')
            parameters.append(f"-D{name}={path}")

    add_rules("allow file-write*", policy.writable)
    add_rules("deny file-write*", policy.unreadable)  # or one could be read after it was moved
    if policy.hidden:
        add_rules("deny file-read-data", [policy.hidden])
        add_rules("allow file-read-data", [*policy.shown, *policy.writable])
    add_rules("deny file-read-data", policy.unreadable)
    add_rules("allow file-read-data", policy.shown_credentials)
    return [_SANDBOX_EXEC, "-p", "\n".join(rules), *parameters, "--"]
