"""Limiting what commands can write and read: Landlock or bubblewrap on Linux, and Seatbelt on macOS."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec import Struct

Method = Literal["landlock", "bubblewrap", "seatbelt"]
_LANDLOCK_CREATE_RULESET = 444
# Earlier versions cannot stop a file from being truncated.
_OLDEST_LANDLOCK = 3
# Package caches under the home folder. One that is missing is made if its tool is installed.
_CACHES = {
    ".cache": "sh",
    ".cache/pip": "pip",
    ".cache/uv": "uv",
    ".npm": "npm",
    ".cargo/registry": "cargo",
    ".cargo/git": "cargo",
    "go/pkg": "go",
    ".m2/repository": "mvn",
    ".gradle": "gradle",
}
_MORE_CACHES = (
    *(".cargo/.package-cache", ".cargo/.package-cache-mutate", ".cargo/.global-cache", ".yarn/berry", ".nuget"),
    *(".bun/install/cache", ".local/share/pnpm/store", ".ccache", "Library/Caches", "Library/pnpm/store"),
)
_CACHE_VARIABLES = (
    "XDG_CACHE_HOME",
    "PIP_CACHE_DIR",
    "UV_CACHE_DIR",
    "npm_config_cache",
    "GOCACHE",
    "GOMODCACHE",
    "TMPDIR",
)


class Policy(Struct, frozen=True):
    """Real paths. Nothing else can be written, and no file under `hidden` can be read unless it is under `shown`."""

    writable: tuple[str, ...]
    hidden: str | None = None
    shown: tuple[str, ...] = ()


def commons(env: Mapping[str, str], protected: list[Path]) -> list[str]:
    """The temporary folders and package caches that any command may write to."""
    home = Path(env.get("HOME") or Path.home())
    for name, tool in _CACHES.items():
        if not (home / name).exists() and shutil.which(tool, path=env.get("PATH")):
            with suppress(OSError):
                (home / name).mkdir(parents=True)
    places = ["/tmp", "/var/tmp", "/dev", *(str(home / name) for name in (*_CACHES, *_MORE_CACHES))]
    places += filter(None, map(env.get, _CACHE_VARIABLES))
    # Poetry and others keep environments among the caches. An install there would point the user's at a child's code.
    on_path = (Path(entry).resolve().parent for entry in env.get("PATH", "").split(os.pathsep) if entry[:1] == "/")
    active = [folder for folder in on_path if is_environment(folder)]
    allowed = apart_from(protected, [Path(place).resolve() for place in places if os.path.exists(place)])
    return [str(part) for folder in allowed for part in _around(active, Path(folder))]


def is_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / sign) for sign in ("pyvenv.cfg", "conda-meta"))


def _around(protected: list[Path], path: Path) -> Iterator[Path]:
    if not any(each.is_relative_to(path) for each in protected):
        yield path
    elif path not in protected:
        yield from (part for entry in path.iterdir() if not entry.is_symlink() for part in _around(protected, entry))


def apart_from(protected: list[Path], folders: list[Path]) -> list[str]:
    """Landlock can only allow, so a folder that holds something protected cannot be allowed at all."""
    return [str(f) for f in folders if not any(p.is_relative_to(f) or f.is_relative_to(p) for p in protected)]


@cache
def method() -> Method | None:
    if sys.platform == "darwin":
        return "seatbelt" if _works("/usr/bin/sandbox-exec", "-p", "(version 1)(allow default)") else None
    import ctypes

    if ctypes.CDLL(None).syscall(_LANDLOCK_CREATE_RULESET, None, 0, 1) >= _OLDEST_LANDLOCK:
        return "landlock"
    return "bubblewrap" if _works("bwrap", "--ro-bind", "/", "/") else None


def _works(*wrapper: str) -> bool:
    return bool(shutil.which(wrapper[0])) and not subprocess.run([*wrapper, "true"], capture_output=True).returncode


def landlock_rules(policy: Policy | None) -> tuple[list[str], list[str]] | None:
    """What the keeper should allow: the paths to write, and the paths to read."""
    if policy is None or method() != "landlock":
        return None
    return list(policy.writable), [*_all_but(policy.hidden), *policy.shown] if policy.hidden else ["/"]


def _all_but(hidden: str) -> Iterator[str]:
    for path in Path(hidden), *Path(hidden).parents[:-1]:
        with suppress(PermissionError), os.scandir(path.parent) as entries:
            yield from (entry.path for entry in entries if entry.name != path.name and not entry.is_symlink())


def wrapper(policy: Policy | None, cwd: str) -> list[str]:
    """What to put in front of a command, where the keeper does not confine it itself."""
    if policy is None:
        return []
    if method() == "seatbelt":
        return ["/usr/bin/sandbox-exec", "-p", _seatbelt_profile(policy)]
    if method() != "bubblewrap":
        return []
    argv = [
        shutil.which("bwrap") or "bwrap",
        "--ro-bind",
        "/",
        "/",
        *(["--tmpfs", policy.hidden] if policy.hidden else []),
    ]
    argv += (part for path in policy.shown for part in ("--ro-bind-try", path, path))
    argv += (part for path in policy.writable for part in ("--dev-bind-try", path, path))
    return [*argv, *(["--remount-ro", policy.hidden] if policy.hidden else []), "--cap-drop", "ALL", "--chdir", cwd]


def _seatbelt_profile(policy: Policy) -> str:
    def under(*paths: str) -> str:
        return " ".join(f"(subpath {json.dumps(path, ensure_ascii=False)})" for path in paths)

    rules = ["(version 1)", "(allow default)", "(deny file-write*)", f"(allow file-write* {under(*policy.writable)})"]
    if policy.hidden:  # later rules win
        rules.append(f"(deny file-read-data {under(policy.hidden)})")
        rules.append(f"(allow file-read-data {under(*policy.shown, *policy.writable)})")
    return "\n".join(rules)
