"""The secrets that a process knows of, and the environment that it gives to commands."""

import os
import re
import stat
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress

from retinue import credentials
from retinue.credentials import Credential
from retinue.redaction import Redactor
from retinue.secret_shapes import PLACEHOLDERS

MASK = "[masked]"
_LARGEST_KEY_FILE = 16_384
# Nobody can answer a pager, an editor or a password prompt.
_UNATTENDED = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0", "TERM": "dumb"}
# Git exports these to its hooks. They would point a child's Git at the caller's repository and index.
_GIT_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX")


class Secrets:
    """The provider keys and other credentials that this process knows of.

    Provider keys reach neither a child's shell nor its model. Other credentials may reach its shell.
    """

    def __init__(self, env: Mapping[str, str], key_names: Iterable[str]) -> None:
        self.redactor = Redactor()
        # These are replaced whole and never changed, so that any thread can read them.
        self.keys: frozenset[str] = frozenset()
        self.credentials: frozenset[Credential] = frozenset()
        # By project: when it was last searched for credentials, and the files that were found.
        self.searched: dict[str, tuple[float, list[str]]] = {}
        self.searching = threading.Lock()
        self._env = env
        self._hidden_names = set(_GIT_LOCATIONS)
        self._files_read: dict[str, tuple[int, int]] = {}
        self._learning = threading.Lock()
        self.add_keys(key_names)
        self.learn_variables(env)

    def add_keys(self, names: Iterable[str], values: Iterable[str] = ()) -> None:
        """Add providers' keys, by the variables that hold them or by value."""
        names = list(names)
        self._hidden_names.update(names)
        found = {*values, *(self._env.get(name, "").strip() for name in names)}
        self.keys |= {key for key in found if len(key) >= len(MASK)} - PLACEHOLDERS
        self.redactor.learn_own(self.keys)
        self.clean_env = self.cleaned(self._env)

    def cleaned(self, env: Mapping[str, str]) -> dict[str, str]:
        def is_hidden(name: str, value: str) -> bool:
            holds_key = name not in ("PATH", "HOME") and any(key in value for key in self.keys)
            return name in self._hidden_names or holds_key

        return {name: value for name, value in env.items() if not is_hidden(name, value)} | _UNATTENDED

    def learn(self, found: Iterable[Credential]) -> None:
        with self._learning:
            if new := set(found) - self.credentials:
                self.credentials |= new
                self.redactor.learn_own(each.value for each in new if each.is_distinctive)

    def learn_variables(self, env: Mapping[str, str]) -> None:
        self.learn(credentials.in_environment(env))

    def learn_files(self, paths: Iterable[str]) -> None:
        """Learn the credentials of those files that are new, or have changed."""
        for path in paths:
            with suppress(OSError):
                status = os.stat(path)
                version = status.st_ctime_ns, status.st_size
                if self._files_read.get(path) != version:
                    self.learn(credentials_in(path))
                    self._files_read[path] = version


def credentials_in(path: str) -> set[Credential]:
    """The credentials in the start of a file, if it can be read."""
    with suppress(OSError):
        if stat.S_ISREG(os.stat(path).st_mode):
            with open(path, encoding="utf-8-sig", errors="replace") as file:
                return credentials.in_file(path, file.read(credentials.MAX_FILE_BYTES))
    return set()


def holds_credentials(path: str) -> bool:
    """Whether a file has the name of a credential file, or is a private key, which may have any."""
    if credentials.is_credential_file(path):
        return True
    with suppress(OSError, ValueError):
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size < _LARGEST_KEY_FILE:
            with open(path, "rb") as file:
                return bool(re.search(rb"(?m)^-----BEGIN [A-Z ]*PRIVATE KEY", file.read(4096)))
    return False


def credential_files_in(folder: str | os.PathLike[str]) -> list[str]:
    with suppress(OSError):
        return [f"{folder}/{name}" for name in os.listdir(folder) if credentials.is_credential_file(name)]
    return []
