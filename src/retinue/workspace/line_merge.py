"""Merging a file line by line, where Git would see a conflict in changes that only touch."""

import io
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import product, takewhile
from typing import NamedTuple

from retinue.workspace.git import Git

FILE_MODES = {"100644", "100755"}
_CHANGELOG = re.compile(r"(?i)(change[-_]?log|changes|history|news|release[-_ ]?notes|releases)(\.(md|rst|txt|adoc))?")
_HUNK_HEADER = re.compile(rb"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


class Hunk(NamedTuple):
    """Lines that take the place of those from `start` to `end`."""

    start: int
    end: int
    lines: list[bytes]

    @property
    def rewrites(self) -> bool:
        return self.start < self.end and bool(self.lines)


def hunks_between(git: Git, old: str, new: str) -> list[Hunk]:
    """The changes from one blob to another. A binary file has none."""
    options = "--unified=0", "--inter-hunk-context=0", "--no-color", "--no-ext-diff", "--no-textconv"
    lines = lines_of(git, new)
    hunks = []
    for header in _HUNK_HEADER.finditer(git.raw("diff", *options, old, new)):
        first, removed, new_first, added = map(int, header.groups(b"1"))
        start = first - 1 if removed else first
        hunks.append(Hunk(start, start + removed, lines[new_first - 1 : new_first - 1 + added] if added else []))
    return hunks


def lines_of(git: Git, blob: str) -> list[bytes]:
    return io.BytesIO(git.raw("cat-file", "blob", blob)).readlines()


def blob_of(git: Git, lines: Sequence[bytes]) -> str:
    return git.line("hash-object", "-w", "--no-filters", "--stdin", stdin=b"".join(lines))


def is_changelog(path: str) -> bool:
    return bool(_CHANGELOG.fullmatch(path.rpartition("/")[2]))


def merge_entries(git: Git, base: str | None, ours: str, theirs: str) -> str | None:
    """Merge blobs of a file that is a list of entries. Those that both sides add at one place are all kept.

    Gives None if the two sides rewrite the same lines. There is no `base` if both made the file.
    """
    base = _ending_in_newline(git, base or blob_of(git, []))
    our_hunks = hunks_between(git, base, _ending_in_newline(git, ours))
    their_hunks = hunks_between(git, base, _ending_in_newline(git, theirs))
    if not (our_hunks and their_hunks) or any(_clash(*pair) for pair in product(our_hunks, their_hunks)):
        return None
    return blob_of(git, _applied(lines_of(git, base), [*our_hunks, *their_hunks]))


def _ending_in_newline(git: Git, blob: str) -> str:
    """The blob with its last line ended. Otherwise an entry that is added at the end would rewrite that line."""
    lines = lines_of(git, blob)
    if not lines or lines[-1].endswith(b"\n"):
        return blob
    return blob_of(git, [*lines, b"\r\n" if lines[0].endswith(b"\r\n") else b"\n"])


def _clash(one: Hunk, other: Hunk) -> bool:
    overlap = one.start < other.end and other.start < one.end
    return overlap and one != other and (one.rewrites or other.rewrites)


def _applied(base: list[bytes], hunks: Sequence[Hunk]) -> list[bytes]:
    removed = {number for hunk in hunks for number in range(hunk.start, hunk.end)}
    added: defaultdict[int, list[bytes]] = defaultdict(list)
    rewritten = {}
    for hunk in hunks:
        if hunk.start == hunk.end:
            added[hunk.start] = _both(added[hunk.start], hunk.lines)
        elif hunk.lines:
            rewritten[hunk.start] = hunk.lines
    lines = []
    for number, line in enumerate(base):
        lines += added[number]
        lines += rewritten.get(number, [])
        if number not in removed:
            lines.append(line)
    return lines + added[len(base)]


def _both(first: list[bytes], second: list[bytes]) -> list[bytes]:
    """Two additions as one. If both begin with the same heading, their entries share it."""
    heading = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))))
    if not any(line.strip() for line in first[:heading]):
        return first + second
    if heading < min(len(first), len(second)) and first[-1] == second[-1] and not first[-1].strip():
        first = first[:-1]
    return first + second[heading:]
