"""Globs as models write them: `*.py`, `src/**/test_*`, `*.{ts,tsx}`, `!*.lock`."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from retinue.tools.tool import ToolError

_MOST_ALTERNATIVES = 256


def matcher(glob: str) -> Callable[[str], bool]:
    """A test for relative paths. The glob may start at any depth, unless it starts with `/` or `./`."""
    negated = glob.startswith("!")
    glob = glob.removeprefix("!")
    patterns = [_segments(alternative) for alternative in _alternatives(glob)]
    return lambda path: negated != any(_matches(pattern, path.split("/")) for pattern in patterns)


def _alternatives(glob: str) -> list[str]:
    done = []
    pending = [glob]
    while pending:
        glob = pending.pop()
        if braces := re.search(r"\{([^{}]*,[^{}]*)\}", glob):
            pending += [glob[: braces.start()] + choice + glob[braces.end() :] for choice in braces[1].split(",")]
        else:
            done.append(glob)
        if len(done) + len(pending) > _MOST_ALTERNATIVES:
            raise ToolError(f"The glob has more than {_MOST_ALTERNATIVES} alternatives.")
    return done


def _segments(glob: str) -> list[str]:
    segments = [segment for segment in glob.split("/") if segment not in ("", ".")]
    if not glob.startswith(("/", "./")):
        segments.insert(0, "**")
    if glob.endswith("/"):
        segments.append("**")
    return segments


def _matches(pattern: list[str], parts: list[str]) -> bool:
    if pattern and pattern[-1] != "**" and not _fits(parts[-1], pattern[-1]):
        return False
    reached = {0}
    for segment in pattern:
        if segment == "**":
            reached = set(range(min(reached), len(parts) + 1))
            continue
        reached = {n + 1 for n in reached if n < len(parts) and _fits(parts[n], segment)}
        if not reached:
            return False
    return len(parts) in reached


def _fits(name: str, segment: str) -> bool:
    return name == segment or fnmatchcase(name, segment)  # `[id]` is a common name for a folder
