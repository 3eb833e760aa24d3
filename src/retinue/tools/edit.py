"""`edit`: exact replacement that leaves every other byte alone, whatever the file's line endings or encoding."""

import operator
import re
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from retinue.messages import ToolResult
from retinue.tools.scope import ToolContext
from retinue.tools.tool import ToolError
from retinue.tools.writing import REPLACEMENT_CHARACTER, Change, change_file, check_is_narrow, check_no_mask, is_utf8
from retinue.types import Json


class Edit(Struct, rename="camel", forbid_unknown_fields=True):
    old_text: str
    new_text: str


async def edit(ctx: ToolContext, path: str, edits: Annotated[list[Edit], Meta(min_length=1)]) -> ToolResult:
    def plan(real: Path, before: bytes | None) -> Change:
        if before is None:
            raise ToolError(f"There is no file {path}. Use write to create it.")
        check_no_mask(ctx, "".join(each.old_text + each.new_text for each in edits), before)
        check_is_narrow(path, before)
        lent: Json | str = {"edits": msgspec.to_builtins(edits)}
        if not is_utf8(before):
            _check_mixes_no_encodings(path, before, edits)
            lent = f"Refused: {path} is not UTF-8, and this host's edit would damage it. Change it with a command."
        noun = "edits" if len(edits) > 1 else "edit"
        done = f"Made {len(edits)} {noun} to {path}."
        # A host's tool matches text by its own rules.
        return Change(before if ctx.lent else apply_edits(before, edits), done, lent)

    return await change_file(ctx, "edit", path, plan)


def _check_mixes_no_encodings(path: str, content: bytes, edits: list[Edit]) -> None:
    """Refuse edits that could damage a file that is not UTF-8.

    A letter is safe to write if it is ASCII, or if the file already holds it as UTF-8.
    """
    for letter in {letter for each in edits for letter in each.old_text + each.new_text if not letter.isascii()}:
        if letter == REPLACEMENT_CHARACTER or letter.encode() not in content:
            raise ToolError(
                f'Nothing was changed: {path} is not UTF-8, so "{letter}" cannot be matched or written there. '
                f"Keep both texts to ASCII; {REPLACEMENT_CHARACTER} stands for a letter that must be left as it is."
            )
    for each in edits:
        # In Shift-JIS and its like, a letter's second byte can look like ASCII.
        if re.search(rb"[\x80-\xff](?=[@-~])" + re.escape(each.old_text.partition("\n")[0].encode()), content):
            raise ToolError(f"Nothing was changed: {path} is not UTF-8, and that text may begin inside a letter.")


def apply_edits(content: bytes, edits: list[Edit]) -> bytes:
    plain = content.replace(b"\r\n", b"\n")
    changes = sorted(_change(content, plain, number, each) for number, each in enumerate(edits, 1))
    if any(end > start for (_, end, _), (start, _, _) in pairwise(changes)):
        raise ToolError("Nothing was changed: two edits overlap. Merge them into one.")
    pieces = []
    position = 0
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
    start = _unfolded(content, at)
    end = _unfolded(content, at + len(old))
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
    if newline < 0:
        newline = content.rfind(b"\n")
    return b"\r\n" if newline > 0 and content[newline - 1] == ord("\r") else b"\n"


def _with_endings(new: bytes, replaced: bytes, usual: bytes) -> bytes:
    """`new` with the file's endings. In a mixed file, the lines that an edit only quotes keep their own."""
    old_lines = re.split(rb"\r?\n", replaced)
    lines = new.split(b"\n")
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
