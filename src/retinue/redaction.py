"""Hiding secrets in what is shown. Transcripts stay exact."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

MARK = "[redacted]"
_SECRET_NAME = r"(?i)((^|_|API)KEY|TOKEN|SECRET|PASSWORD|PASSWD)$"
_SHORTEST_GUESS = 12
_KEY_BEGINS = r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----"
_KEY_ENDS = "-----END "
# Only shapes that are seldom anything else. Each needs its hint to be in the text, which is far cheaper to check.
_SHAPES = {
    "sk-": r"\bsk-(?=[\w-]{0,200}\d)[\w-]{20,}",
    "k_live_": r"\b[sr]k_live_\w{16,}",
    "gh": r"\bgh[pousr]_[A-Za-z0-9]{30,}",
    "github_pat_": r"\bgithub_pat_\w{30,}",
    "glpat-": r"\bglpat-[\w-]{20,}",
    "xox": r"\bxox[abeprs]-[\w-]{10,}",
    "IA": r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "AIza": r"\bAIza[\w-]{35}",
    "hf_": r"\bhf_[A-Za-z0-9]{30,}",
    "npm_": r"\bnpm_[A-Za-z0-9]{36}",
    "eyJ": r"(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
    "Bearer ": r"(?<=Bearer )(?=[\w.~+/-]{0,200}\d)[\w.~+/=-]{20,}",
    "-----BEGIN ": _KEY_BEGINS + r"(?:[A-Za-z0-9+/=\s:,.]|\\n|-(?!----))*(?:-----END [A-Z ]{0,50}-----)?",
}
_URL_PASSWORD = r"(://[^\s/:@]{1,200}:)[^\s/@$<{*]{3,200}(?=@)"
_LONGEST_SECRET = 4096
_ASSIGNMENT = r"""(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*["']?(?!\$\{)([^\s"']+)"""
_EXAMPLE = r"(?i)example|sample|template|dist|default"


class Redactor:
    def __init__(self, known: Iterable[str]) -> None:
        self._values = sorted(known, key=len, reverse=True)

    def found_in(self, json_text: str) -> list[str]:
        """The secrets of this process's environment that a stored message holds."""
        return [value for value, encoded in self._encoded if encoded in json_text]

    @cached_property
    def _encoded(self) -> list[tuple[str, str]]:
        return [(value, json.dumps(value, ensure_ascii=False)[1:-1]) for value in self._values]

    def learn(self, values: Iterable[str]) -> None:
        """Add the secrets of other processes."""
        self._values = sorted({*self._values, *values}, key=len, reverse=True)

    def learn_from(self, env: Mapping[str, str]) -> None:
        """Add the secrets among a task's own variables."""
        if env and (new := guessed_secrets(env) - {*self._values}):
            self.learn(new)
            vars(self).pop("_encoded", None)

    def text(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MARK)
        for hint, shape in _SHAPES.items():
            if hint in text:
                text = re.sub(shape, MARK, text, flags=re.ASCII)
        return re.sub(_URL_PASSWORD, rf"\1{MARK}", text) if "@" in text else text

    def data(self, value: Any) -> Any:
        """JSON data, with every string in it redacted."""
        if isinstance(value, dict):
            return {self.text(key): self.data(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self.data, value))
        return self.text(value) if isinstance(value, str) else value


def guessed_secrets(env: Mapping[str, str]) -> set[str]:
    named = (value for name, value in env.items() if len(value) >= _SHORTEST_GUESS and re.search(_SECRET_NAME, name))
    return {value for value in named if value[0] not in "/~"}


def dotenv_secrets(folders: Iterable[Path]) -> set[str]:
    """From the `.env` files in these folders, other than examples."""
    found: set[str] = set()
    for path in (path for folder in folders for path in folder.glob(".env*") if not re.search(_EXAMPLE, path.name)):
        with suppress(OSError):
            text = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
            found |= guessed_secrets(dict(re.findall(_ASSIGNMENT, text)))
    return found


def unfinished(text: str) -> int:
    """Where the part of streamed text begins that may be the start of a secret, and must wait for the rest."""
    begun = text.rfind("-----BEGIN")
    if begun >= 0 and not re.search(_KEY_ENDS + r".*\s", text[begun:]) and len(text) - begun < 4 * _LONGEST_SECRET:
        return begun
    start = len(text)
    while start and len(text) - start < _LONGEST_SECRET and "!" <= text[start - 1] <= "~":
        start -= 1
    return start - len("Bearer ") * text.endswith("Bearer ", 0, start)
