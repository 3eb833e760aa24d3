"""Front matter as people write it, which is often not YAML.

Each top-level entry is read alone. Plain text is taken as it stands, colons and all, and only lists, maps and
quoted text go to the YAML parser. So one loose description cannot cost a profile its tool limit.
"""

import re
import textwrap
from collections.abc import Collection
from typing import Any

from retinue.documents import blamed_on, parse_yaml
from retinue.errors import RetinueError

_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^(---+|\.\.\.)[ \t]*$", re.MULTILINE)
_ENTRY = re.compile(r"""([ \t]*)["']?([A-Za-z][\w-]*)["']?[ \t]*[:\uff1a](.*)""")
_PROSE = "description"


def split(text: str, keys: Collection[str]) -> tuple[dict[str, Any], str]:
    """The entries, under keys folded as by `fold`, and the body. Only the values of `keys` are read."""
    if not (opening := _OPENING.match(text)):
        raise RetinueError("it has no front matter; start it with a `---` line")
    if not (closing := _CLOSING.search(text, opening.end())):
        raise RetinueError("its front matter never ends; close it with a `---` line")
    values = {}
    for key, lines in _entries(textwrap.dedent(text[opening.end() : closing.start()]), keys).items():
        with blamed_on(key):
            values[key] = _value(key, lines) if key in keys else None
    return values, text[closing.end() :].strip()


def fold(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "")


def _entries(block: str, keys: Collection[str]) -> dict[str, list[str]]:
    entries: dict[str, list[str]] = {}
    current = None
    for line in block.split("\n"):
        if (entry := _ENTRY.match(line)) and _begins_entry(entry, current, entries, keys):
            current = fold(entry[2])
            if current in entries and current in keys:
                raise RetinueError(f"`{entry[2]}` is given twice")
            entries[current] = [entry[3].strip()]
        elif line.startswith("#") or not line.strip():
            continue
        elif current is None or _is_mistyped_entry(line, keys):
            raise RetinueError(f"expected `key: value`, not: {line[:60]}")
        else:
            entries[current].append(line)
    return entries


def _is_mistyped_entry(line: str, keys: Collection[str]) -> bool:
    """Whether it is like `tools = read` or `tools read, grep`, which must not pass for prose."""
    words = re.fullmatch(r"([\w-]+)(\s*=.*|\s+\[.*|\s+\w+(,\s*\w+)*\s*)", line)
    return words is not None and fold(words[1]) in keys


def _begins_entry(
    entry: re.Match[str], current: str | None, entries: dict[str, list[str]], keys: Collection[str]
) -> bool:
    known = fold(entry[2]) in keys
    if entry[1]:  # a known key that slipped to the right is still a key, unless it is inside a block
        return known and current is not None and entries[current][0][:1] not in ("", "|", ">", "{", "#")
    return known or current != _PROSE or " " not in entry[3].strip() or "tool" in entry[2].lower()


def _value(key: str, lines: list[str]) -> Any:
    first, *rest = lines
    if key == _PROSE and (first[:1] not in ('"', "'", "|", ">") or not first):
        return " ".join(" ".join(lines).split())
    if first[:1].isalnum() or first[:1] in ("*", "~", "/", ".", "!", "$", "("):
        if any(line[0] not in " \t" for line in rest):
            raise RetinueError(f"expected `key: value`, not: {rest[-1][:60]}")
        return " ".join(re.sub(r"\s#.*", "", line).strip() for line in lines)
    try:
        return parse_yaml("\n".join([f"value: {first}", *(" " + line.expandtabs(2) for line in rest)]))["value"]
    except RetinueError:
        if key != _PROSE:
            raise
        return " ".join(" ".join(lines).split())
