"""Which tools a task gets: what it and its profile ask for, under its caller's ceiling."""

import fnmatch
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from retinue.config.settings import Config
from retinue.errors import RetinueError, unknown
from retinue.profiles.profile import Profile
from retinue.specs.options import BatchOptions, Permissions
from retinue.specs.runs import McpGrant
from retinue.tools import structured, team
from retinue.tools.servers import PREFIX, split_grant
from retinue.tools.tool import Tool
from retinue.tools.toolbox import CEILINGS, CODING_TOOLS, can_write, canonical, ceiling_of
from retinue.types import Ceiling, Task

_RESERVED = (*CODING_TOOLS, *team.ARGUMENTS, structured.NAME, "ask_parent")


class Grant(Struct, frozen=True):
    coding: tuple[str, ...]
    functions: dict[str, Tool]
    team: tuple[str, ...]
    # For the agents that it may start, if it may start any.
    ceiling: Ceiling | None
    mcp: McpGrant | None
    notes: list[str]

    @property
    def writes(self) -> bool:
        return can_write(self.coding) or self.ceiling not in (None, "read") or bool(self.mcp and self.mcp.writes)


def grant(
    task: Task, profile: Profile, terms: BatchOptions, config: Config, depth: int, as_tool: Callable[[Any], Tool]
) -> Grant:
    permissions, rules, notes = terms.permissions, config.team, []
    if task.tools is None:
        named, functions = {name for name in profile.tools if permissions.allows(name)}, dict[str, Tool]()
        if len(named) < len(profile.tools):
            notes.append(f'"{profile.name}" runs without the tools that are above the {permissions.ceiling} ceiling')
    else:
        named, functions = _asked_for(task, profile, permissions, as_tool)
    if terms.team and rules.process and "bash" in named:
        named.add("process")
    coding = tuple(name for name in CODING_TOOLS if name in named)
    mcp = _mcp(
        profile.mcp if task.tools is None else [n for n in named if n.startswith(PREFIX)],
        profile,
        permissions,
        config,
        notes,
    )
    if profile.command:
        if functions or mcp:
            raise RetinueError(f'"{profile.name}" is an external agent, and has only its own tools')
        return Grant(coding, {}, (), None, None, notes)
    delegates = (profile.delegates if terms.team is None else terms.team) and depth < rules.max_depth
    wanted = {*team.OPTIONAL, "yield"} if terms.team else {*profile.team, *named}
    wanted |= {"task", "hub"} if delegates else set()
    wanted -= {"yield"} if task.schema is not None else set()
    ceiling = min(permissions.ceiling, profile.ceiling or ceiling_of(coding), key=lambda each: len(CEILINGS[each]))
    team_tools = tuple(name for name in team.ARGUMENTS if name in wanted)
    return Grant(coding, functions, team_tools, ceiling if delegates else None, mcp, notes)


def _mcp(
    wanted: Sequence[str], profile: Profile, permissions: Permissions, config: Config, notes: list[str]
) -> McpGrant | None:
    servers: dict[str, bool] = {}
    for grant in wanted:
        pattern, tool = split_grant(grant)
        if not (found := fnmatch.filter(config.mcp_servers, pattern)) and pattern != "*":
            error = unknown("MCP server", pattern, config.mcp_servers)
            if grant not in profile.mcp:
                raise error
            notes.append(f'"{profile.name}" runs without {grant}: {error}')
        for name in found:
            declared = config.mcp_servers[name].read_only
            servers[name] = servers.get(name, False) or not (declared is True or tool in (declared or ()))
    writes = any(servers.values()) and "read" not in (permissions.ceiling, profile.ceiling)
    return McpGrant(tuple(sorted(servers)), tuple(sorted(wanted)), profile.mcp_barred, writes) if servers else None


def _asked_for(
    task: Task, profile: Profile, permissions: Permissions, as_tool: Callable[[Any], Tool]
) -> tuple[set[str], dict[str, Tool]]:
    named, functions = set[str](), dict[str, Tool]()
    for each in task.tools or ():
        if not isinstance(each, str):
            tool = as_tool(each)
            if tool.spec.name in (*functions, *_RESERVED):
                raise RetinueError(f'a tool named "{tool.spec.name}" already exists; rename the function')
            functions[tool.spec.name] = tool
        elif each in team.OPTIONAL or each.startswith(PREFIX):
            named.add(each)
        elif not (name := canonical(each)):
            raise unknown("tool", each, CODING_TOOLS)
        elif name in profile.barred:
            raise RetinueError(f'"{profile.name}" forbids "{name}"; use another agent')
        elif not profile.allows(name):
            raise RetinueError(
                f'"{name}" is above the {profile.ceiling} ceiling of "{profile.name}"; use another agent'
            )
        elif not permissions.allows(name):
            raise RetinueError(
                f'"{name}" is above the {permissions.ceiling} ceiling that was set for you; leave it out'
            )
        else:
            named.add(name)
    return named, functions
