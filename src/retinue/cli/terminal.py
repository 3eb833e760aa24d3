"""All that the commands print passes through here, so that no text can drive the terminal."""

import re
import sys
from contextlib import suppress
from typing import TextIO

import msgspec

from retinue.texts import CONTROLS, inert


def say(text: str) -> None:
    """A result, on stdout."""
    _write(sys.stdout, text)


def tell(text: str) -> None:
    """Progress or a complaint, on stderr. Losing the terminal must not stop the work."""
    with suppress(OSError):
        _write(sys.stderr, text)


def say_json(value: object, indent: int = 2) -> None:
    text = msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()
    sys.stdout.buffer.write(re.sub(CONTROLS, lambda control: f"\\u{ord(control[0]):04x}", text).encode() + b"\n")
    sys.stdout.flush()


def _write(stream: TextIO, text: str) -> None:
    stream.buffer.write(inert(text).encode(stream.encoding, "backslashreplace") + b"\n")
    stream.flush()
