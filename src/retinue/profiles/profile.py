"""A profile, read from Markdown. Its keys are the union of those that the four subagent systems use."""

import re
from functools import cache
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from retinue.documents import convert
from retinue.errors import RetinueError
from retinue.profiles.frontmatter import split
from retinue.tools import team
from retinue.tools.toolbox import CEILINGS, CODING_TOOLS, DEFAULT_TOOLS, canonical
from retinue.types import Ceiling, Limits, Thinking, Where

# Folded keys, and the field that each sets.
_KEYS = {
    "name": "name",
    "description": "description",
    "tools": "tools",
    "allowedtools": "tools",
    "disallowedtools": "disallowed",
    "capabilityceiling": "ceiling",
    "model": "models",
    "modelclass": "model_class",
    "thinking": "thinking",
    "thinkinglevel": "thinking",
    "skills": "skills",
    "autoloadskills": "loaded_skills",
    "extensions": "extensions",
    "workspace": "workspace",
    "isolation": "workspace",
    "verify": "verify",
    "delegates": "delegates",
    "maxturns": "max_turns",
    "maxtoolcalls": "max_tool_calls",
    "maxtokens": "max_tokens",
    "timeoutsecs": "timeout_seconds",
    "timeoutseconds": "timeout_seconds",
}
Switch = Literal["true", "false", "yes", "no", "on", "off"]
_SPELLINGS = {"worktree": "isolated", "none": "shared"}


class Profile(Struct, frozen=True, kw_only=True):
    name: str
    description: str = ""
    prompt: str = ""
    source: str = ""
    # The sources of other profiles with this name, which it hides.
    shadows: tuple[str, ...] = ()
    tools: tuple[str, ...] = DEFAULT_TOOLS
    team: tuple[str, ...] = ()
    delegates: bool = False
    unknown_tools: tuple[str, ...] = ()
    ceiling: Ceiling | None = None
    # The first that is available runs.
    models: tuple[str, ...] = ()
    thinking: Thinking | None = None
    skills: tuple[str, ...] = ()
    loaded_skills: tuple[str, ...] = ()
    extensions: tuple[str, ...] = ()
    workspace: Where | None = None
    verify: str | None = None
    limits: Limits = Limits()

    @property
    def warning(self) -> str | None:
        unknown = ", ".join(self.unknown_tools)
        return f'the agent "{self.name}" names unknown tools, which are left out: {unknown}' if unknown else None

    def allows(self, tool: str) -> bool:
        return tool in CEILINGS[self.ceiling or "exec"]


def parse_profile(text: str, path: Path) -> Profile:
    entries, prompt = split(text, _KEYS)
    for key in entries.keys() - _KEYS.keys():
        if meant := _nearest(key, ("tools", "allowedtools", "disallowedtools", "capabilityceiling"), 0.8):
            raise RetinueError(f"`{key}` is not a key; did you mean `{meant}`?")
    given = {_KEYS[key]: value for key, value in entries.items() if key in _KEYS}
    fields: dict[str, Any] = {"name": str(given.get("name") or path.stem), "prompt": prompt, "source": str(path)}
    fields["description"] = " ".join(str(given.get("description") or "").split())
    for field in "ceiling", "thinking", "workspace":
        if choice := str(given.get(field) or "").lower():
            fields[field] = _SPELLINGS.get(choice, choice) if field == "workspace" else choice
    for field in "skills", "loaded_skills", "extensions":
        fields[field] = _names(given.get(field))
    fields["verify"] = given.get("verify")
    fields["models"] = _names(given.get("models") or given.get("model_class"))
    fields["limits"] = {field: given[field] for field in Limits.__struct_fields__ if field in given}

    wanted, barred = _tool_lists(given)
    # `Bash(rm:*)` bars part of a tool, which cannot be enforced, so it bars the whole.
    removed = {canonical(name.partition("(")[0]) for name in barred}
    allowed = {*map(canonical, wanted)} - removed
    fields["tools"] = [t for t in CEILINGS.get(fields.get("ceiling", "exec"), ()) if t in allowed]
    fields["team"] = [name for name in team.OPTIONAL if name in wanted]
    fields["unknown_tools"] = [name for name in wanted if not canonical(name) and name not in team.OPTIONAL]
    fields["delegates"] = _is_on(str(given.get("delegates")).lower())
    return convert(fields, Profile)


def _tool_lists(given: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The names of the tools that are asked for, and of those that are barred."""
    tools, barred = given.get("tools", "*"), _names(given.get("disallowed"))
    if isinstance(tools, dict):
        switches = {name: _is_on(on) for name, on in convert(tools, dict[str, bool | Switch]).items()}
        barred += [name for name, on in switches.items() if not on and name != "*"]
        tools = [name for name, on in switches.items() if on] or (["*"] if switches and "*" not in switches else [])
    names = [name for name in _names(tools) if name.lower() != "none"]
    if any(name.lower() in ("except", "but", "not", "no", "without") or name[0] in "-!" for name in names):
        raise RetinueError("`tools` lists only what is allowed; put the rest in `disallowedTools`")
    for name in barred:
        if not canonical(name.partition("(")[0]) and (meant := _nearest(name.lower(), CODING_TOOLS, 0.75)):
            raise RetinueError(f'no tool named "{name}" can be barred; did you mean "{meant}"?')
    return [tool for name in names for tool in (DEFAULT_TOOLS if name.lower() in ("*", "all") else [name])], barred


def _is_on(switch: object) -> bool:
    return switch in (True, "true", "yes", "on")


def _names(value: Any) -> list[str]:
    if isinstance(value, str):
        return re.findall(r"[^\s,;，(]+(?:\([^)]*\))?", value)
    return [name for item in convert(value or [], list[str]) for name in _names(item)]


@cache
def _nearest(word: str, known: tuple[str, ...], likeness: float) -> str | None:
    """Other hosts' keys and tools are ignored, but to ignore a mistyped restriction would grant too much."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(word, known, 1, likeness)), None)
