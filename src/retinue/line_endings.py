"""Keeping a file's line endings when its content is replaced."""

import re
from collections import defaultdict, deque


def with_endings_of(example: bytes, content: bytes) -> bytes:
    """Each line gets the ending that it has in `example`, and a new line gets the usual one."""
    if b"\r\n" not in example and b"\r\n" not in content:
        return content
    endings: defaultdict[bytes, deque[bytes]] = defaultdict(deque)
    *pieces, _ = re.split(rb"(\r?\n)", example)
    for line, ending in zip(pieces[::2], pieces[1::2], strict=True):
        endings[line].append(ending)
    usual = b"\r\n" if 2 * example.count(b"\r\n") > example.count(b"\n") else b"\n"
    *lines, last = re.split(rb"\r?\n", content)
    return b"".join(line + (endings[line].popleft() if endings[line] else usual) for line in lines) + last
