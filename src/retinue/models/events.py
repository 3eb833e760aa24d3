"""Server-sent events."""

import re

import msgspec

from retinue.models.protocol import Assembler, Fault, ModelError

MAX_EVENT_BYTES = 16 * 2**20
_DATA = re.compile(rb"\ndata: *(.+)")
_DONE = b'{"done": true}'
_ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u[dD]([89a-fA-F])\w\w|\\.")


class Events:
    """Cuts a byte stream at the ends of events, and hands their data over together, to be decoded in one call."""

    def __init__(self, assembler: Assembler) -> None:
        self._assembler = assembler
        self._rest = b"\n"
        self._half_character = ""

    def feed(self, chunk: bytes) -> None:
        whole, end, rest = (self._rest + chunk.replace(b"\r", b"")).rpartition(b"\n\n")
        self._rest = end[1:] + rest
        if len(rest) > MAX_EVENT_BYTES:
            raise ModelError(Fault.REJECTED, f"an event is larger than {MAX_EVENT_BYTES // 2**20} MB")
        if b"\nerror:" in whole:
            self._feed_carefully(whole)
            return
        data = _DATA.findall(whole)
        if data and data[-1] == b"[DONE]":
            data[-1] = _DONE
        try:
            self._assembler.feed(b"\n".join(data))
        except (msgspec.DecodeError, UnicodeError):  # nothing was taken
            self._feed_carefully(whole)

    def _feed_carefully(self, whole: bytes) -> None:
        """Hand over one event at a time, for servers that send more than well-formed JSON."""
        for event in whole.split(b"\n\n"):
            data = b"\n".join(_DATA.findall(b"\n" + event)).strip()
            if error := re.search(rb"(?m)^error: *(.+)", event):  # llama.cpp's own field
                data = msgspec.json.encode({"type": "error", "error": error[1].decode(errors="replace")})
            if data == b"[DONE]":
                self._assembler.feed(_DONE)
            elif data.startswith(b"{"):
                self._assembler.feed(_ESCAPE.sub(self._rejoined, data.decode(errors="replace")).encode())

    def _rejoined(self, escape: re.Match[str]) -> str:
        """What replaces an escape. A character beyond the BMP is two, which some servers put in different deltas."""
        if not escape[1]:
            return escape[0]
        if escape[1] in "89abAB":  # the first half, which waits for the second
            self._half_character = escape[0]
            return ""
        first_half = self._half_character
        self._half_character = ""
        return first_half + escape[0] if first_half else "\ufffd"
