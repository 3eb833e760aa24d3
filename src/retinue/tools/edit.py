"""`edit`: exact replacement that leaves every other byte alone, whatever the file's line endings or encoding."""

import operator
import re
from itertools import pairwise, takewhile
from typing import Annotated

from msgspec import Meta, Struct

from retinue.messages import ToolResult
from retinue.texts import well_formed
from retinue.tools.files import MAX_EDITED_BYTES, changing, open_file, replace_file
from retinue.tools.site import Bench
from retinue.tools.tool import ToolError


class Edit(Struct, rename="camel", forbid_unknown_fields=True):
    old_text: str
    new_text: str


def edit(bench: Bench, path: str, edits: Annotated[list[Edit], Meta(min_length=1)]) -> ToolResult:
    real = bench.resolve(path, "write")
    with changing:
        with open_file(real, path) as file:
            before = file.read(MAX_EDITED_BYTES + 1)
        if len(before) > MAX_EDITED_BYTES:
            raise ToolError(f"{path} is larger than {MAX_EDITED_BYTES // 2**20} MB, which is too large to edit.")
        replace_file(bench, real, apply_edits(before, edits))
    return ToolResult(f"Made {len(edits)} edit{'s' * (len(edits) > 1)} to {path}.", wrote=well_formed(str(real)))


def apply_edits(content: bytes, edits: list[Edit]) -> bytes:
    plain = content.replace(b"\r\n", b"\n")
    changes = sorted(_change(content, plain, number, each) for number, each in enumerate(edits, 1))
    if any(end > start for (_, end, _), (start, _, _) in pairwise(changes)):
        raise ToolError("Nothing was changed: two edits overlap. Merge them into one.")
    pieces, position = [], 0
    for start, end, replacement in changes:
        pieces += [content[position:start], replacement]
        position = end
    return b"".join(pieces) + content[position:]


def _change(content: bytes, plain: bytes, number: int, edit: Edit) -> tuple[int, int, bytes]:
    """Where an edit starts and ends in `content`, and what goes there. `plain` is `content` with LF endings."""
    old, new = (text.replace("\r\n", "\n").encode() for text in (edit.old_text, edit.new_text))
    if not old:
        raise ToolError(f"Nothing was changed: edit {number} has an empty oldText. Use write to create a file.")
    at = plain.find(old)
    if at < 0:
        raise ToolError(f"Nothing was changed: the oldText of edit {number} is not in the file. Read it again.")
    if plain.find(old, at + 1) >= 0:
        raise ToolError(f"Nothing was changed: the oldText of edit {number} is in several places. Add context.")
    start, end = _unfolded(content, at), _unfolded(content, at + len(old))
    return start, end, _with_endings(new, content[start:end], _ending_near(content, start))


def _unfolded(content: bytes, offset: int) -> int:
    """The offset in `content` that matches one in its LF form."""
    for crlf in re.finditer(rb"\r\n", content):
        if crlf.start() >= offset:
            break
        offset += 1
    return offset


def _ending_near(content: bytes, offset: int) -> bytes:
    newline = content.find(b"\n", offset)
    newline = content.rfind(b"\n") if newline < 0 else newline
    return b"\r\n" if newline > 0 and content[newline - 1] == ord("\r") else b"\n"


def _with_endings(new: bytes, replaced: bytes, usual: bytes) -> bytes:
    """`new` with the file's endings. In a mixed file, the lines that an edit only quotes keep their own."""
    old_lines, lines = re.split(rb"\r?\n", replaced), new.split(b"\n")
    old_endings = re.findall(rb"\r?\n", replaced)
    endings = old_endings
    if len(lines) != len(old_lines):
        shared = min(len(lines), len(old_lines)) - 1
        lead = min(_alike(old_lines, lines), shared)
        trail = min(max(_alike(old_lines[::-1], lines[::-1]) - 1, 0), shared - lead)
        between = [usual] * (len(lines) - 1 - lead - trail)
        endings = old_endings[:lead] + between + old_endings[len(old_endings) - trail :]
    return b"".join(line + ending for line, ending in zip(lines, [*endings, b""], strict=True))


def _alike(these: list[bytes], those: list[bytes]) -> int:
    """How many lines the two lists start with in common."""
    return sum(takewhile(bool, map(operator.eq, these, those)))
