"""Recognising credentials: in the environment, in the files that hold them, and by their shape in any text."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct

# A value this long is seldom anything else, unless it is a plain word.
_SHORTEST_DISTINCTIVE = 12
_LONGEST_WORD = 16
MAX_FILE_BYTES = 2**18
# What local servers take for a key. To mask these would only garble files.
PLACEHOLDERS = frozenset({"lm-studio", "lmstudio", "not-needed", "placeholder", "sk-no-key-required", "localhost"})

_FILE_NAME = re.compile(
    r"""(?ix)
    \.env.* | .*\.(env|pem|key|ppk|tfvars|tfstate) | id_(rsa|dsa|ecdsa|ed25519)\w*
    | [._](npmrc|yarnrc(\.yml)?|pypirc|netrc|pgpass|my\.cnf|git-credentials|htpasswd|s3cfg|dev\.vars)
    | pip\.conf | kubeconfig | database\.yml | (local|gradle)\.properties | settings\.xml | local\.settings\.json
    | ([\w.-]*[._-])? (secrets?|creds|credentials?|tokens?|passwords?|auth|api.?keys?|service.?account)
      ([._-][\w.-]*(?=\.))? (\.(json|ya?ml|toml|ini|cfg|conf|txt|properties|xml))?
    """
)
_EXAMPLE = re.compile(r"(?i)\b(example|sample|template|dist|defaults?)\b")
_STAND_IN = re.compile(r"(?i)your|example|placeholder|xxx")
_VARIABLE = re.compile(r"(?i)((^|_|API)KEY|TOKEN|SECRET|PASSWORD|PASSWD|_PASS|_PWD)$")
_SECRET_WORDS = frozenset(
    """
    key apikey token secret password passwd passphrase pass pwd credentials auth authorization dsn salt webhook
    access refresh
    """.split()
)
# After a secret word, these show that the value only says something about a secret.
_HARMLESS_WORDS = frozenset(
    """
    path file dir host port name type ttl expires expiry expiration length algorithm method provider domain region
    enabled endpoint uri user username email mode version level
    """.split()
)
_ASSIGNMENT = re.compile(
    r"""(?mx)
    (?<![\w.-]) (?P<name>[\w.-]{1,100}) ["']? [ \t]* (?:[=:]|(?<=password)[ \t>]|(?<=Token)[ \t]) [ \t]* (?!//)
    (?: "(?P<double>(?:[^"\\\n]|\\.)*)" | '(?P<single>[^'\n]*)'
      | (?P<bare>[^\s"'{\[<|>][^\n]*?) (?=[ \t]+\#|[ \t]*\r?$|</) )
    """
)
_NO_SECRET = re.compile(
    r"(?i)true|false|yes|no|on|off|null|none|\$\{.*|\$[A-Z_]+|\$\(.*|!.* .*|[~.]{0,2}/[a-z._-]+(/.*)?"
)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.-]*[A-Za-z0-9+/]{20}[\w+/=.-]*")

_KEY_BEGINS = r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----"
_KEY_BODY = re.compile(_KEY_BEGINS + r"((?:[A-Za-z0-9+/=\s:,.]|\\[nr]|-(?!----))*)")
_KEY_LINE = re.compile(r"(?:\\[nr])*+([A-Za-z0-9+/=]{4,})(?=\\[nr]|[ \t]*\r?$| [A-Za-z0-9+/=]{20}| ?-----|[\"'])", re.M)
# Only shapes that are seldom anything else. Each needs its hint to be in the text, which is far cheaper to check.
_TOKEN_SHAPES = {
    "sk-": r"\bsk-(?=[\w-]{0,200}\d)[\w-]{20,}",
    "k_live_": r"\b[sr]k_live_\w{16,}",
    "gh": r"gh(?<!\wgh)[pousr]_[A-Za-z0-9]{30,}",
    "github_pat_": r"\bgithub_pat_\w{30,}",
    "glpat-": r"\bglpat-[\w-]{20,}",
    "xox": r"\bxox[abeprs]-[\w-]{10,}",
    "IA": r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "AIza": r"\bAIza[\w-]{35}",
    "hf_": r"\bhf_[A-Za-z0-9]{30,}",
    "npm_": r"\bnpm_[A-Za-z0-9]{36,}",
    "eyJ": r"(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
    "Bearer ": r"(?<=Bearer )(?=[\w.~+/-]{0,200}\d)[\w.~+/=-]{20,}",
}
_URL_PASSWORD = r"://[^\s/:@]{0,200}:(?P<value>(?!\[(?:masked|redacted)\])[^\s/@$<{*][^\s/\"'`]{0,200})@(?=[\w\[.-])"
_URL_TOKEN = r"https?://(?P<value>(?=[\w-]*\d)[\w-]{20,200})@"
_STRONG_NAME = r"(?:password|passwd|passphrase|secret|(?:secret|api|access|private)[_-]?key|token)"
_NAMED = r"""["']?[ \t]*(?:=>|[=:])[ \t]*["']?"""
_NAMED_LITERAL = (
    rf"""(?ix) (?P<name>{_STRONG_NAME}) (?P<between>{_NAMED}) (?P<value>[^\s"'`$<{{\[(=*][^\s"'`]{{3,2000}})"""
)


class Credential(Struct, frozen=True):
    value: str
    # What comes just before it where it is kept, such as `DB_PASSWORD=`.
    label: str = ""

    @property
    def is_distinctive(self) -> bool:
        """Whether it can be taken for the secret wherever it appears."""
        is_word = len(self.value) <= _LONGEST_WORD and self.value.isalpha() and self.value[1:].islower()
        return len(self.value) >= _SHORTEST_DISTINCTIVE and not is_word


class Match(NamedTuple):
    start: int
    end: int
    # The secret, with as much around it as shows that it is one.
    quote: str


def in_environment(env: Mapping[str, str]) -> set[Credential]:
    found = set()
    for name, value in env.items():
        if _VARIABLE.search(name) and _may_be_secret(value):
            found.add(Credential(value, f"{name}="))
        elif "@" in value:
            found |= _in_shapes(value)
    return found


def is_credential_file(path: str) -> bool:
    name = os.path.basename(path)
    return path.endswith(".git/config") or bool(_FILE_NAME.fullmatch(name) and not _EXAMPLE.search(name))


def in_file(path: str, text: str) -> set[Credential]:
    """For a file that holds credentials, where any value with a secret's name or a random look is one."""
    found = _in_shapes(text)
    for line in text.splitlines():
        line = line.strip()
        if path.endswith("pgpass") and line.count(":") >= 4:
            *_, user, password = line.split(":", 4)
            found.add(Credential(password, f"{user}:"))
        elif path.endswith("netrc"):
            found |= {Credential(each[2], each[1]) for each in re.finditer(r"(password\s+)(\S+)", line)}
        elif _RANDOM.fullmatch(line.rstrip("=")) and "=" not in line.rstrip("="):  # the file holds nothing else
            found.add(Credential(line))
        else:
            found |= _assigned(line, any_name=not path.endswith(".git/config"))
    return {each for each in found if _may_be_secret(each.value)}


def _assigned(line: str, *, any_name: bool) -> set[Credential]:
    found, position = set(), 0
    while match := _ASSIGNMENT.search(line, position):
        group = match.lastgroup or ""
        value = match[group]
        if _is_secret_name(match["name"]) or (any_name and _RANDOM.fullmatch(value)):
            found.add(Credential(value, line[match.start() : match.start(group)]))
            position = match.end()
        else:  # a value may hold assignments of its own, as a connection string does
            position = match.start(group)
    return found


def _is_secret_name(name: str) -> bool:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    if not words or words[-1] in _HARMLESS_WORDS or {"public", "publishable"} & set(words):
        return False
    if words[-1] == "url":
        return "webhook" in words
    return bool(_SECRET_WORDS & set(words) or _VARIABLE.search(name))


def _may_be_secret(value: str) -> bool:
    return bool(value.strip()) and value not in PLACEHOLDERS and not _NO_SECRET.fullmatch(value)


def _in_shapes(text: str) -> set[Credential]:
    return {Credential(text[match.start : match.end]) for match in shaped(text)}


def shaped(text: str) -> Iterator[Match]:
    """Well-known kinds of token, each line of a private key, and passwords in URLs."""
    for hint, shape in _TOKEN_SHAPES.items():
        if hint in text:
            yield from (Match(*each.span(), each[0]) for each in re.finditer(shape, text, re.ASCII))
    if "PRIVATE KEY" in text:
        for key in _KEY_BODY.finditer(text):
            lines = _KEY_LINE.finditer(text, key.start(1), key.end(1) + len(" -----"))
            yield from (Match(*line.span(1), line[1]) for line in lines)
    if "@" in text and "://" in text:
        for shape in _URL_PASSWORD, _URL_TOKEN:
            yield from (Match(*each.span("value"), each[0]) for each in re.finditer(shape, text, re.ASCII))


def named_literals(text: str) -> Iterator[Match]:
    """Values that are given to a secret's name, as in `password: "hunter2"`, but not code such as `token = read()`."""
    lower = text.lower()
    if not any(hint in lower for hint in ("passw", "passphrase", "secret", "key", "token")):
        return
    for each in re.finditer(_NAMED_LITERAL, text):
        name, between, value = each["name"], each["between"], each["value"]
        is_literal = between[-1] in "\"'" or (name.isupper() and between == "=")
        looks_random = len(value) >= 8 and any(map(str.isdigit, value)) and not re.search(r"[(\[]", value)
        is_password = is_literal and name.lower().startswith("pass") and not _STAND_IN.search(value)
        if (looks_random or is_password) and _may_be_secret(value):
            yield Match(*each.span("value"), each[0])


def occurrences(text: str, credential: Credential) -> Iterator[Match]:
    """A short or common value counts only where it stands as a secret: after a secret's name, or in a URL."""
    value = credential.value
    for start in positions(text, value):
        end = start + len(value)
        if credential.is_distinctive:
            yield Match(start, end, value)
        elif (label := _label_at(text, start, end, credential)) is not None:
            yield Match(start, end, label + value)


def positions(text: str, value: str) -> Iterator[int]:
    start = text.find(value)
    while start >= 0:
        yield start
        start = text.find(value, start + len(value))


def _label_at(text: str, start: int, end: int, credential: Credential) -> str | None:
    before, after = text[max(start - 120, 0) : start].rpartition("\n")[2], text[end : end + 1]
    if after.isalnum() or after == "_":
        return None
    if credential.label and before.endswith(credential.label):
        return credential.label
    if after == "@" and (user := re.search(r"[\w.-]*:$", before)):
        return user[0]
    if name := re.search(rf"(?i)(?:{_STRONG_NAME}|pass|pwd)(?:{_NAMED}|(?<=password)[ \t]+[\"']?)$", before):
        return name[0]
    is_alone = not before and after in ("", "\r", "\n")
    return "" if is_alone and not (credential.value.isalpha() or credential.value.isdigit()) else None
