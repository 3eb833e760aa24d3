"""`read`, `write` and `ls`."""

import asyncio
import os
import re
import shutil
import stat
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, BinaryIO

from msgspec import Meta

from retinue.messages import Image, ToolResult
from retinue.texts import well_formed
from retinue.tools.site import MASK, Bench
from retinue.tools.tool import ToolError

Positive = Annotated[int, Meta(ge=1)]
# Providers take 5 MB, after base64 has added a third.
MAX_IMAGE_BYTES = 3_750_000
MAX_EDITED_BYTES = 32 * 2**20
_IMAGE = re.compile(
    rb"(?P<png>\x89PNG\r\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)", re.DOTALL
)
# Room for the note that says how to go on, and for a key that lies across the cut.
_MARGIN = 300
# Reading this much takes less time than handing the job to a thread.
_SMALL_BYTES = 128 * 1024

# Agents that share a tree must not lose each other's edits between a read and a write.
changing = threading.Lock()


async def read(bench: Bench, path: str, offset: int = 1, limit: Positive = 2000, column: int = 0) -> str | ToolResult:
    real = bench.resolve(path)
    reading = partial(_read, bench, real, path, max(offset, 1), limit, max(column, 0))
    return reading() if real.stat().st_size <= _SMALL_BYTES else await asyncio.to_thread(reading)


def _read(bench: Bench, real: Path, path: str, offset: int, limit: int, column: int) -> str | ToolResult:
    room = bench.site.output_bytes - _MARGIN
    with open_file(real, path) as file:
        start = file.read(1024)
        if image := _IMAGE.match(start):
            return _image(f"image/{image.lastgroup}", start + file.read(MAX_IMAGE_BYTES), path)
        if b"\0" in start:
            raise ToolError(f"{path} is binary, or text in UTF-16. Only UTF-8 text and images can be read.")
        lines = _seek_line(file, offset)
        file.seek(column, os.SEEK_CUR)
        data = bench.secrets.mask(file.read(room + _MARGIN))
    if not data:
        if offset > 1 or column:
            raise ToolError(f"That is past the end of {path}, which has {lines} lines.")
        return "(empty file)"
    shown, note = _first_part(data, room, offset, limit, column)
    return shown.decode("utf-8-sig", errors="replace") + note


def _first_part(data: bytes, room: int, offset: int, limit: int, column: int) -> tuple[bytes, str]:
    if len(data) <= room and data.count(b"\n", 0, -1) < limit:
        return data, ""
    *lines, _ = data[:room].split(b"\n", min(limit, room))
    if lines:
        last = offset + len(lines) - 1
        return b"\n".join(lines), f"\n\n[Lines {offset}-{last}. Use offset={last + 1} for more.]"
    while room > 1 and data[room] & 0xC0 == 0x80:  # never inside a character
        room -= 1
    return data[:room], f"\n\n[Line {offset} goes on. Use offset={offset} column={column + room} for more.]"


def _seek_line(file: BinaryIO, line: int) -> int:
    """Move to the start of a line, in bounded memory. Returns how many lines were passed."""
    file.seek(0)
    passed, unended = 0, False
    while passed < line - 1 and (block := file.read(2**20)):
        if passed + (count := block.count(b"\n")) >= line - 1:
            file.seek(-len(block.split(b"\n", line - 1 - passed)[-1]), os.SEEK_CUR)
            return line - 1
        passed, unended = passed + count, not block.endswith(b"\n")
    return passed + unended


def _image(media_type: str, data: bytes, path: str) -> ToolResult:
    from base64 import b64encode

    if len(data) > MAX_IMAGE_BYTES:
        raise ToolError(f"{path} is an image of more than {MAX_IMAGE_BYTES:,} bytes, which is too large to view.")
    return ToolResult(f"{path} is an image.", images=(Image(media_type, b64encode(data).decode()),))


def open_file(real: Path, path: str) -> BinaryIO:
    mode = real.stat().st_mode
    if not stat.S_ISREG(mode):  # opening a FIFO would wait for ever
        raise ToolError(f"{path} is a folder; use ls." if stat.S_ISDIR(mode) else f"{path} is not a regular file.")
    return real.open("rb")


def write(bench: Bench, path: str, content: str) -> ToolResult:
    real, data = bench.resolve(path, "write"), content.encode()
    with changing:
        if real.exists():
            with open_file(real, path) as file:
                if MASK in data and bench.secrets.within(file.read(MAX_EDITED_BYTES)):
                    raise ToolError(f"Refused: this would replace a key in {path} with its mask. Use edit instead.")
            replace_file(bench, real, data)
        else:
            _create_file(real, data)
    return ToolResult(f"Wrote {len(data)} bytes to {path}.", wrote=well_formed(str(real)))


def _create_file(real: Path, data: bytes) -> None:
    """Made in place, where it gets its folder's group and access lists."""
    real.parent.mkdir(parents=True, exist_ok=True)
    real.touch(exist_ok=False)
    try:
        real.write_bytes(data)
    except OSError:
        real.unlink()
        raise


def replace_file(bench: Bench, real: Path, data: bytes) -> None:
    """All or nothing, even on a full disk. The file keeps its permissions and owner."""
    if not os.access(real, os.W_OK):
        raise ToolError(f"Refused: {real.name} is marked read-only.")
    # A crash must leave no draft in the tree. But a rename cannot cross filesystems, so that is the last resort.
    for folder in bench.own_folder("."), Path(bench.site.root, ".git"):
        with suppress(OSError):
            return _replace_from(folder, real, data)
    _replace_from(real.parent, real, data)


def _replace_from(folder: Path, real: Path, data: bytes) -> None:
    draft, before = folder / f".retinue-{os.urandom(6).hex()}", real.stat()
    draft.touch(0o600, exist_ok=False)
    try:
        draft.write_bytes(data)
        with suppress(PermissionError):
            os.chown(draft, -1, before.st_gid)  # a member of the group may do this much
            os.chown(draft, before.st_uid, -1)
        shutil.copystat(real, draft)
        os.utime(draft)
        draft.replace(real)
    finally:
        draft.unlink(missing_ok=True)


def ls(bench: Bench, path: str = ".", limit: Positive = 500) -> str:
    with os.scandir(bench.resolve(path)) as entries:
        names = sorted((entry.name + "/" * os.path.isdir(entry) for entry in entries), key=str.lower)
    return listing(names, limit) or "(empty folder)"


def listing(names: list[str], limit: int) -> str:
    more = f"\n\n[{len(names) - limit} more. Raise limit, or narrow the request.]" if len(names) > limit else ""
    return "\n".join(names[:limit]) + more
