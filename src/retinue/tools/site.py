"""Where an agent works, and what its tools may reach from there."""

import asyncio
import os
import shutil
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from retinue.messages import ToolResult
from retinue.processes.confinement import Policy
from retinue.processes.shell import Shell
from retinue.tools.tool import ToolError
from retinue.types import Json

Access = Literal["none", "read", "write"]
# Takes the name of a coding tool, and its arguments.
LentTools = Callable[[str, Json], Awaitable[ToolResult]]
MASK = b"[masked]"
# What local servers take for a key. To mask these, or any value shorter than the mask, would only garble files.
_PLACEHOLDERS = {"lm-studio", "lmstudio", "not-needed", "placeholder", "sk-no-key-required", "localhost"}
# Nobody can answer a pager, an editor or a password prompt.
_UNATTENDED = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0", "TERM": "dumb"}
# Git exports these to its hooks. They would point a child's Git at the caller's repository and index.
_GIT_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX")


class Site(Struct, frozen=True):
    root: str
    cwd: str
    # The run's own files: long output, and temporary files.
    folder: str
    # Real paths of folders. The deepest one that holds a path decides.
    access: dict[str, Access]
    output_bytes: int = 50_000
    command_seconds: float | None = None
    # For the shell: what confines it, and the variables to change.
    policy: Policy | None = None
    env: dict[str, str] = {}
    # It is the user's own tree, and nothing confines its shell.
    is_open: bool = False
    # Private hosts and networks that may be fetched from.
    private_hosts: tuple[str, ...] = ()

    def access_to(self, real_path: str) -> Access:
        while real_path not in self.access and real_path != "/":
            real_path = os.path.dirname(real_path)
        return self.access.get(real_path, "none")


class Secrets:
    """Provider keys reach neither a child's shell nor its model. `others` may reach its shell, which may need them."""

    def __init__(self, env: Mapping[str, str], names: Iterable[str], others: Iterable[str] = ()) -> None:
        hidden = {*names}
        keys = {key for name in hidden if len(key := env.get(name, "").strip()) >= len(MASK)} - _PLACEHOLDERS
        self.known = sorted({*keys, *others} - _PLACEHOLDERS, key=len, reverse=True)
        self._values = list(map(os.fsencode, self.known))
        hidden.update(_GIT_LOCATIONS)
        self.clean_env = {
            name: value
            for name, value in env.items()
            if name not in hidden and (name in ("PATH", "HOME") or not any(key in value for key in keys))
        } | _UNATTENDED

    def within(self, data: bytes) -> bool:
        return any(value in data for value in self._values)

    def mask(self, data: bytes) -> bytes:
        """The same length as `data`, so that offsets hold and text can be masked before it is cut."""
        for value in self._values:
            data = data.replace(value, MASK.ljust(len(value), b"*"))
        return data


class Bench:
    """What a coding tool is handed: the site, and the things that live as long as the task."""

    def __init__(self, site: Site, secrets: Secrets, lent: LentTools | None = None) -> None:
        self.lent = lent if site.is_open else None
        self.site = site
        self.secrets = secrets
        self.processes: dict[str, Any] = {}
        self.cleanup = AsyncExitStack()
        self._has_temporary_files = False

    def resolve(self, path: str, need: Access = "read") -> Path:
        if "\0" in path:
            raise ToolError("A path cannot hold a NUL character.")
        real = os.path.realpath(os.path.join(self.site.cwd, os.path.expanduser(path)))
        granted = self.site.access_to(real)
        if granted == "none":
            raise ToolError(f"Refused: {path} is outside the folders that you may use. Work in {self.site.cwd}.")
        if need == "write" and granted != "write":
            raise ToolError(f"Refused: {path} is read-only for you. Your own copy is in {self.site.cwd}.")
        if need == "write" and ".git" in real.lower().split("/"):
            raise ToolError(f"Refused: {path} is one of Git's own files.")
        return Path(real)

    def own_folder(self, name: str) -> Path:
        Path(self.site.folder).mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder := Path(self.site.folder, name)).mkdir(exist_ok=True)
        return folder

    @cached_property
    def shell(self) -> Shell:
        return self.new_shell()

    def new_shell(self, more: Mapping[str, str] = {}) -> Shell:
        env = self.secrets.clean_env | self.site.env | dict(more) | {"PWD": self.site.cwd}
        if self.site.policy:  # the usual temporary folder may hold the source tree, and then it cannot be written
            env |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(self.own_folder("tmp")))
        shell = Shell(self.site.cwd, env, self.site.policy, str(self.own_folder(".")))
        self.cleanup.push_async_callback(shell.close)
        self._has_temporary_files = self.site.policy is not None
        return shell

    async def aclose(self) -> None:
        await self.cleanup.aclose()
        if self._has_temporary_files:
            await asyncio.to_thread(shutil.rmtree, Path(self.site.folder, "tmp"), ignore_errors=True)
