"""MCP servers whose tools children may use: their settings, and the names of their tools."""

import hashlib
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from msgspec import Struct

from retinue.types import Amount, Json

PREFIX = "mcp__"
_LONGEST_NAME = 64
_ALTERNATIVES = ("anyOf", "oneOf", "allOf")


class McpServer(Struct, frozen=True, forbid_unknown_fields=True):
    command: str | None = None
    args: tuple[str, ...] = ()
    url: str | None = None
    # Values may hold ${VARIABLE}.
    env: dict[str, str] = {}
    headers: dict[str, str] = {}
    # All of its tools, or these. So is any that the server itself marks as read-only.
    read_only: bool | tuple[str, ...] = False
    # False for one that keeps state between calls, such as a browser.
    shared: bool = True
    timeout_seconds: Amount = 60.0

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")


def full_name(server: str, tool: str) -> str:
    """A name that every provider accepts."""
    name = f"{PREFIX}{server}__{tool}"
    if re.fullmatch(rf"[A-Za-z0-9_-]{{1,{_LONGEST_NAME}}}", name):
        return name
    start = re.sub(r"[^A-Za-z0-9_-]", "_", name)[: _LONGEST_NAME - 7]
    return f"{start}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def split_grant(grant: str) -> tuple[str, str]:
    """`mcp__docs`, `mcp__docs__search` and `mcp__*`, as patterns for a server and a tool."""
    server, _, tool = grant.removeprefix(PREFIX).partition("__")
    return server, tool or "*"


def covers(grants: Iterable[str], server: str, tool: str) -> bool:
    return any(fnmatchcase(server, s) and fnmatchcase(tool, t) for s, t in map(split_grant, grants))


def plain_object(schema: Json) -> Json:
    """A tool's schema without alternatives at its top, which providers refuse. The server still checks the real one."""
    branches = [branch for key in _ALTERNATIVES for branch in schema.get(key, ()) if isinstance(branch, dict)]
    properties = {name: each for part in (*branches, schema) for name, each in part.get("properties", {}).items()}
    return {key: value for key, value in schema.items() if key not in _ALTERNATIVES} | {"properties": properties}
