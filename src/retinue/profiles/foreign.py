"""What other hosts' keys mean here. A restriction that cannot be enforced as it is written becomes a wider one."""

import re
from typing import Any

from retinue.documents import convert
from retinue.errors import RetinueError
from retinue.profiles.frontmatter import fold
from retinue.tools.servers import PREFIX
from retinue.tools.toolbox import DEFAULT_TOOLS, canonical
from retinue.types import Json

KEYS = {
    "permissionmode",
    "hooks",
    "mcpservers",
    "kind",
    "timeoutmins",
    "mode",
    "permission",
    "disable",
    "enabled",
    "sandboxmode",
    "defaultpermissions",
    "features",
    "excludetools",
}
_VENDORS = {"claude-": "anthropic", "gemini-": "gemini", r"gpt-|o\d|codex-": "openai"}
_OPENCODE_PERMISSIONS = {"edit": ("edit", "write"), "read": ("read", "git", "grep")}


def models(names: list[str]) -> list[str]:
    """The models to try for a profile's `names`.

    Other hosts have one vendor, and take its bare ids. Here that runs if it is set up, and else the default does.
    """
    if len(names) == 1 and "/" not in names[0]:
        for start, vendor in _VENDORS.items():
            if re.match(start, names[0]):
                return [*names, f"{vendor}/{names[0]}", "default"]
    return names


def tool_name(name: str) -> str:
    """A tool's name as it is spelt here. Gemini CLI writes `mcp_server_tool`."""
    return PREFIX + name[4:].replace("_", "__", 1) if re.match("mcp_[^_]", name) else name


def is_opencode(entries: Json) -> bool:
    return "mode" in entries or "permission" in entries


def translate(entries: Json, fields: Json, wanted: list[str], barred: list[str]) -> None:
    """Add what other hosts' `entries` mean to a profile's `fields`, and to its `wanted` and `barred` tools."""

    def word(key: str) -> str:
        return str(entries.get(key, "")).lower()

    if word("disable") == "true" or word("enabled") == "false":
        raise RetinueError("it is switched off")
    if word("kind") == "remote":
        raise RetinueError("it is a remote agent, which cannot run here")
    if word("sandboxmode") not in ("", "read-only", "workspace-write", "danger-full-access"):
        raise RetinueError(
            f'sandbox_mode is "{word("sandboxmode")}", which is unknown; use read-only or workspace-write'
        )
    # Claude Code's own hooks cannot run here, and they are often what keeps a shell from writing.
    has_guard_hook = "pretooluse" in word("hooks")
    if word("permissionmode") == "plan" or word("sandboxmode") == "read-only" or has_guard_hook:
        fields["ceiling"] = "read"
    if has_guard_hook:
        fields["ignored"].append("hooks (so it only reads)")
    if word("defaultpermissions") not in ("", ":workspace", ":danger-full-access"):  # a custom one cannot be read here
        fields["ceiling"] = "read"
    fields["sandbox"] |= word("sandboxmode") == "workspace-write" or word("defaultpermissions") == ":workspace"
    features = entries.get("features")
    if isinstance(features, dict) and features.get("shell_tool") is False:
        barred.append("bash")
    if "timeoutmins" in entries:
        fields["limits"]["timeout_seconds"] = 60 * convert(entries["timeoutmins"], float)
    if "permission" in entries:
        barred += _not_permitted(entries["permission"], wanted)
    _add_servers(entries.get("mcpservers") or [], wanted, barred)


def _not_permitted(permission: Any, wanted: list[str]) -> list[str]:
    """The tools that opencode's `permission` bars.

    Nobody is there to be asked, and a pattern cannot be enforced, so only a plain `allow` leaves a tool.
    """

    def allows(rule: Any) -> bool:
        return all(map(allows, rule.values())) if isinstance(rule, dict) else rule == "allow"

    rules = permission if isinstance(permission, dict) else {"*": permission}
    barred = set() if allows(rules.get("*", "allow")) else {*DEFAULT_TOOLS, *wanted}
    for name, rule in sorted(rules.items(), key=lambda each: not allows(each[1])):  # a denial has the last word
        tools = _OPENCODE_PERMISSIONS.get(name) or filter(None, [canonical(str(name))])
        barred = barred - {*tools} if allows(rule) else barred | {*tools}
    return sorted(barred)


def _add_servers(servers: Any, wanted: list[str], barred: list[str]) -> None:
    """Add the tools of a profile's MCP servers. A server is used only if the configuration has one of that name."""
    entries = servers if isinstance(servers, list) else [servers]
    for entry in entries:
        named = entry if isinstance(entry, dict) else dict.fromkeys(re.findall(r"[\w-]+", str(entry)))
        for name, settings in named.items():
            settings = {fold(str(key)): value for key, value in settings.items()} if isinstance(settings, dict) else {}
            if settings.get("enabled", True):
                only = settings.get("enabledtools", settings.get("includetools", ["*"]))
                wanted += (f"{PREFIX}{name}__{tool}".removesuffix("__*") for tool in convert(only, list[str]))
            left_out = settings.get("disabledtools") or settings.get("excludetools") or []
            barred += (f"{PREFIX}{name}__{tool}" for tool in convert(left_out, list[str]))
