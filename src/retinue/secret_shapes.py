"""Recognising a secret in any text, by its own shape or by the name that it is given."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# Only shapes that are seldom anything else. Each needs its hint to be in the text, which is far cheaper to check.
_TOKEN_SHAPES = {
    "sk-": r"\bsk-(?=[\w-]{0,200}\d)[\w-]{20,}",
    "k_live_": r"\b[sr]k_live_\w{16,}",
    "gh": r"gh(?<!\wgh)[pousr]_[A-Za-z0-9]{30,}",
    "github_pat_": r"\bgithub_pat_\w{30,}",
    "glpat-": r"\bglpat-[\w-]{20,}",
    "xox": r"\bxox[abeprs]-[\w-]{10,}",
    "hooks.slack.com": r"(?<=hooks\.slack\.com/services/)[\w/]{12,}",
    "IA": r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "AIza": r"\bAIza[\w-]{35}",
    "hf_": r"\bhf_[A-Za-z0-9]{30,}",
    "npm_": r"\bnpm_[A-Za-z0-9]{36,}",
    "eyJ": r"(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
    "Bearer ": r"(?<=Bearer )(?=[\w.~+/-]{0,200}\d)[\w.~+/=-]{20,}",
    "asic ": r"(?i)(?<=authorization: basic )[A-Za-z0-9+/=]{8,}",
}
_KEY_BEGINS = r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----"
_LONGEST_KEY = 16_384
# A line of a key may come with a prefix, as from `grep` or `diff`, or within a string with escaped line ends.
_KEY_RUN = r"(?:\\[nr])*+(?P<run>[A-Za-z0-9+/=]++)(?P<ends_line>(?=[ \t]*+(?:\\[nr]|\r|\n|-----END|$)))?"
_SHORTEST_FULL_LINE = 32
_URL_PASSWORD = r"://[^\s/:]{0,200}:(?P<value>(?!\[(?:masked|redacted)\])[^\s/@$<{*%][^\s/\"'`]{0,200})@(?=[\w\[.-])"
_URL_TOKEN = r"https?://(?P<value>(?=[\w-]{0,200}\d)[\w-]{20,200})@"

# The end of a secret's name, and what may stand between that and its value.
SECRET_NAME = r"(?:(?i:password|passwd|passphrase|secret|(?:secret|api|access|private)[_-]?key|token)|_KEY|_PWD|_PASS)"
GIVEN = r"""(?:["']?[ \t]*(?:=>|[=:])[ \t]*["']?|["'],[ \t]*["'])"""
_NAMED_LITERAL = rf"""(?P<name>{SECRET_NAME})(?P<given>{GIVEN})(?P<value>[^\s"'`$<{{\[(=*%][^\s"'`]{{3,2000}})"""
_NAME_HINTS = ("pass", "secret", "key", "token", "_pwd")
_STAND_IN = r"(?i)your|example|placeholder|xxx|^[a-z]*pass[a-z]*[:.]?$"
_CODE = r".*[(\[].*|[A-Za-z_]\w*(\.[A-Za-z_]\w*)+\W*|\D*\d?\D*"
_NO_SECRET = r"(?i)true|false|yes|no|on|off|null|none|\$\{.*|\$[A-Z_]+|\$\(.*|!.* .*|[~.]{0,2}/[a-z._-]+(/.*)?"
# What local servers take for a key. To mask these would only garble files.
PLACEHOLDERS = frozenset({"lm-studio", "lmstudio", "not-needed", "placeholder", "sk-no-key-required", "localhost"})


class Match(NamedTuple):
    start: int
    end: int
    # The secret, with as much around it as shows that it is one.
    quote: str


def may_be_secret(value: str) -> bool:
    """Whether it is more than a switch, a path, or a reference to a secret elsewhere."""
    return bool(value.strip()) and value not in PLACEHOLDERS and not re.fullmatch(_NO_SECRET, value[:200])


def shaped(text: str) -> Iterator[Match]:
    """Well-known kinds of token, each line of a private key, and passwords in URLs."""
    for hint, shape in _TOKEN_SHAPES.items():
        if hint in text:
            yield from (Match(*each.span(), each[0]) for each in re.finditer(shape, text, re.ASCII))
    if "PRIVATE KEY" in text:
        yield from _key_lines(text)
    if "@" in text and "://" in text:
        for shape in _URL_PASSWORD, _URL_TOKEN:
            yield from (Match(*each.span("value"), each[0]) for each in re.finditer(shape, text, re.ASCII))


def _key_lines(text: str) -> Iterator[Match]:
    for header in re.finditer(_KEY_BEGINS, text):
        body = re.split("-----(?=END|BEGIN)", text[header.end() : header.end() + _LONGEST_KEY], maxsplit=1)[0]
        previous_end = 0
        for each in re.finditer(_KEY_RUN, body):
            run = each["run"]
            gap = body[previous_end : each.start("run")]
            if len(gap) > 300:  # the key has ended, or this was only its header
                break
            starts_line = previous_end > 0 or not gap.strip("\\nr\r\n >+-")
            is_alone = starts_line and each["ends_line"] is not None and len(run) >= 4
            if len(run) >= _SHORTEST_FULL_LINE or (is_alone and len(gap.splitlines()) <= 2):
                previous_end = each.end("run")
                yield Match(header.end() + each.start("run"), header.end() + previous_end, run)


def named_literals(text: str) -> Iterator[Match]:
    """Values that are given to a secret's name, as in `password: "hunter2"`, but not code such as `token = read()`."""
    lower = text.lower()
    if not any(hint in lower for hint in _NAME_HINTS):
        return
    for each in re.finditer(_NAMED_LITERAL, text):
        if _is_secret_literal(each["name"], each["given"], each["value"]):
            yield Match(*each.span("value"), each[0])


def _is_secret_literal(name: str, given: str, value: str) -> bool:
    if not may_be_secret(value):
        return False
    is_quoted = given[-1] in "\"'"
    is_setting = name.isupper() and given in ("=", ": ") and not value.endswith(",")
    has_digit = any(map(str.isdigit, value))
    if not (is_quoted or is_setting):
        return len(value) >= 8 and not re.fullmatch(_CODE, value)
    if name.lower().lstrip("_").startswith(("pass", "pwd")):
        return (has_digit or "," not in given) and not re.search(_STAND_IN, value)
    return has_digit and len(value) >= (16 if name == "_KEY" else 8)
