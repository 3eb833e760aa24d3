"""The temporary folders and package caches that any confined command may write to."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from retinue.generated import is_environment

# Package caches under the home folder. One that is missing is made if its tool is installed.
_CACHES = {
    ".cache": "sh",
    ".cache/pip": "pip",
    ".cache/uv": "uv",
    ".local/share/uv": "uv",
    ".npm": "npm",
    ".cargo/registry": "cargo",
    ".cargo/git": "cargo",
    "go/pkg": "go",
    ".m2/repository": "mvn",
    ".gradle": "gradle",
}
_MORE_CACHES = (
    ".cargo/.package-cache",
    ".cargo/.package-cache-mutate",
    ".cargo/.global-cache",
    ".yarn/berry",
    ".nuget",
    ".bun/install/cache",
    ".local/share/pnpm/store",
    ".ccache",
    "Library/Caches",
    "Library/pnpm/store",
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


def commons(env: Mapping[str, str], protected: list[Path]) -> list[str]:
    """The temporary folders and package caches that hold nothing `protected`."""
    home = Path(env.get("HOME") or Path.home())
    for name, tool in _CACHES.items():
        if not (home / name).exists() and shutil.which(tool, path=env.get("PATH")):
            with suppress(OSError):
                (home / name).mkdir(parents=True)
    paths = ["/tmp", "/var/tmp", "/dev", *(str(home / name) for name in (*_CACHES, *_MORE_CACHES))]
    paths += filter(None, map(env.get, _CACHE_VARIABLES))
    if sys.platform == "darwin" and env.get("TMPDIR", "").rstrip("/").endswith("/T"):
        paths.append(f"{env['TMPDIR']}/../C")  # where Apple's compilers keep their caches
    # Poetry and others keep environments among the caches. An install there would point the user's at a child's code.
    entries = env.get("PATH", "").split(os.pathsep)
    on_path = (Path(entry).resolve().parent for entry in entries if entry.startswith("/"))
    active = [folder for folder in on_path if is_environment(folder)]
    allowed = apart_from(protected, [Path(place).resolve() for place in paths if os.path.exists(place)])
    return [str(part) for folder in allowed for part in _around(active, Path(folder))]


def _around(protected: list[Path], path: Path) -> Iterator[Path]:
    """The largest parts of `path` that hold nothing `protected`."""
    if not any(each.is_relative_to(path) for each in protected):
        yield path
    elif path not in protected:
        yield from (part for entry in path.iterdir() if not entry.is_symlink() for part in _around(protected, entry))


def apart_from(protected: list[Path], folders: list[Path]) -> list[str]:
    """The `folders` that neither hold something `protected` nor lie within it.

    Landlock can only allow, so a folder that holds something protected cannot be allowed at all.
    """

    def overlaps(folder: Path) -> bool:
        return any(path.is_relative_to(folder) or folder.is_relative_to(path) for path in protected)

    return [str(folder) for folder in folders if not overlaps(folder)]
