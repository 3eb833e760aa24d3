"""Which tools a task gets: what it and its profile ask for, under its caller's ceiling."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from retinue.config.settings import Team
from retinue.engine.terms import Rights, Terms
from retinue.errors import RetinueError, unknown
from retinue.profiles.profile import Profile
from retinue.tools import structured, team
from retinue.tools.tool import Tool
from retinue.tools.toolbox import CEILINGS, CODING_TOOLS, canonical, ceiling_of
from retinue.types import Ceiling, Task

_RESERVED = (*CODING_TOOLS, *team.ARGUMENTS, structured.NAME, "ask_parent")


class Grant(Struct, frozen=True):
    coding: tuple[str, ...]
    functions: dict[str, Tool]
    team: tuple[str, ...]
    # For the agents that it may start, if it may start any.
    ceiling: Ceiling | None
    note: str | None


def grant(task: Task, profile: Profile, terms: Terms, rules: Team, depth: int, as_tool: Callable[[Any], Tool]) -> Grant:
    rights, note = terms.rights, None
    if task.tools is None:
        named, functions = {name for name in profile.tools if rights.allows(name)}, dict[str, Tool]()
        if len(named) < len(profile.tools):
            note = f'"{profile.name}" runs without the tools that are above the {rights.ceiling} ceiling'
    else:
        named, functions = _asked_for(task, profile, rights, as_tool)
    if terms.team and rules.process and "bash" in named:
        named.add("process")
    coding = tuple(name for name in CODING_TOOLS if name in named)
    delegates = (profile.delegates if terms.team is None else terms.team) and depth < rules.max_depth
    wanted = {*team.OPTIONAL, "yield"} if terms.team else {*profile.team, *named}
    wanted |= {"task", "hub"} if delegates else set()
    wanted -= {"yield"} if task.schema is not None else set()
    ceiling = min(rights.ceiling, profile.ceiling or ceiling_of(coding), key=lambda each: len(CEILINGS[each]))
    return Grant(
        coding, functions, tuple(n for n in team.ARGUMENTS if n in wanted), ceiling if delegates else None, note
    )


def _asked_for(
    task: Task, profile: Profile, rights: Rights, as_tool: Callable[[Any], Tool]
) -> tuple[set[str], dict[str, Tool]]:
    named, functions = set[str](), dict[str, Tool]()
    for each in task.tools or ():
        if not isinstance(each, str):
            tool = as_tool(each)
            if tool.spec.name in (*functions, *_RESERVED):
                raise RetinueError(f'a tool named "{tool.spec.name}" already exists; rename the function')
            functions[tool.spec.name] = tool
        elif each in team.OPTIONAL:
            named.add(each)
        elif not (name := canonical(each)):
            raise unknown("tool", each, CODING_TOOLS)
        elif not profile.allows(name):
            raise RetinueError(
                f'"{name}" is above the {profile.ceiling} ceiling of "{profile.name}"; use another agent'
            )
        elif not rights.allows(name):
            raise RetinueError(f'"{name}" is above the {rights.ceiling} ceiling that was set for you; leave it out')
        else:
            named.add(name)
    return named, functions
