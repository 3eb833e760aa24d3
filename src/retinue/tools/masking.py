"""Masking what a model is about to be sent. One rule: credentials are masked, unless a tracked file holds them."""

import asyncio
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from retinue import credentials
from retinue.credentials import Credential, Match
from retinue.redaction import replaced
from retinue.tools.secrets import MASK, Secrets, credentials_in
from retinue.tools.tracked import TrackedFiles

_SEARCH_AGAIN_SECONDS = 20


class _Found(NamedTuple):
    # Credentials from the environment or from a file of credentials, and text that only looks like one.
    known: list[Match]
    suspected: list[Match]


class Masker:
    """One agent's."""

    def __init__(self, secrets: Secrets, tracked: TrackedFiles) -> None:
        # Whether the agent has been shown a mask, and the files in which it has.
        self.has_masked = False
        self.masked_files: set[Path] = set()
        self._secrets = secrets
        self._tracked = tracked
        # From the files that this agent has read, which may turn out to be tracked.
        self._read: set[Credential] = set()
        # What only looks like a secret, and came from the agent or from its user. The provider has it already.
        self._said: set[str] = set()
        # By quote, and the file that it was looked for in.
        self._where: dict[tuple[str, str | None], Literal["in Git", "on disk", "untracked"]] = {}

    def hear(self, text: str) -> None:
        self._said.update(text[match.start : match.end] for match in _look_alikes(text))

    def learn_file(self, file: Path, *, may_hold_key: bool) -> None:
        """Take in the credentials of a file of which only a part will be shown."""
        if credentials.is_credential_file(str(file)) or (may_hold_key and _holds_private_key(file)):
            self._read |= {each for each in credentials_in(str(file)) if each.value not in self._said}

    async def before_command(self) -> None:
        """A command can print any file of the project, in any form, so its credentials must be known first."""
        await asyncio.to_thread(self._search_project)

    def mask_known(self, text: str) -> str:
        """For text that no tool gave, such as a prompt. What merely looks like a secret there is meant to be seen."""
        known = [each for each in self._secrets.credentials if each.is_distinctive and each.value in text]
        return self._masked(text, [*self._keys_in(text), *_occurrences(text, known)])

    async def mask(self, text: str, file: str | None = None) -> str:
        """`file` is where the text is from, within the project, if it is from one file."""
        found = self._find(text)
        if unseen := self._not_looked_up(found, file):
            await asyncio.to_thread(self._look_up, unseen, file)
        return self._masked_unless_tracked(text, found, file)

    def mask_blocking(self, text: str, file: str) -> str:
        found = self._find(text)
        if unseen := self._not_looked_up(found, file):
            self._look_up(unseen, file)
        return self._masked_unless_tracked(text, found, file)

    async def mask_bytes(self, data: bytes, file: str | None = None) -> bytes:
        text = data.decode(errors="surrogateescape")
        masked = await self.mask(text, file)
        return data if masked is text else masked.encode(errors="surrogateescape")

    def _find(self, text: str) -> _Found:
        known = _occurrences(text, [each for each in self._secrets.credentials if each.value in text])
        suspected = _occurrences(text, [each for each in self._read if each.value in text])
        suspected += (match for match in _look_alikes(text) if text[match.start : match.end] not in self._said)
        return _Found(known, suspected)

    def _not_looked_up(self, found: _Found, file: str | None) -> set[str]:
        return {match.quote for match in found.known + found.suspected if (match.quote, file) not in self._where}

    def _masked_unless_tracked(self, text: str, found: _Found, file: str | None) -> str:
        # A known secret that is only in a tracked file's uncommitted lines was most likely copied there.
        known = [match for match in found.known if self._where[match.quote, file] != "in Git"]
        suspected = [match for match in found.suspected if self._where[match.quote, file] == "untracked"]
        return self._masked(text, [*self._keys_in(text), *known, *suspected])

    def _keys_in(self, text: str) -> list[Match]:
        """Providers' keys are masked wherever they are."""
        found = (key for key in self._secrets.keys if key in text)
        return [Match(start, start + len(key), key) for key in found for start in credentials.positions(text, key)]

    def _masked(self, text: str, matches: list[Match]) -> str:
        if not matches:
            return text
        self.has_masked = True
        # As long as what it hides, so that offsets into a file hold.
        return replaced(text, matches, lambda length: MASK.ljust(length, "*"))

    def _look_up(self, quotes: set[str], file: str | None) -> None:
        on_disk, in_git = self._tracked.holding(quotes, file)
        for quote in quotes:
            self._where[quote, file] = "in Git" if quote in in_git else "on disk" if quote in on_disk else "untracked"

    def _search_project(self) -> None:
        secrets, tracked = self._secrets, self._tracked
        tracked.freeze()
        with secrets.searching:
            searched_at, files = secrets.searched.get(tracked.root, (0, []))
            if not searched_at or time.monotonic() - searched_at > _SEARCH_AGAIN_SECONDS:
                files = tracked.untracked_credential_files()
                secrets.searched[tracked.root] = time.monotonic(), files
            secrets.learn_files(files)


def _look_alikes(text: str) -> list[Match]:
    return [*credentials.shaped(text), *credentials.named_literals(text)]


def _occurrences(text: str, found: Iterable[Credential]) -> list[Match]:
    return [match for each in found for match in credentials.occurrences(text, each)]


def _holds_private_key(file: Path) -> bool:
    if not os.path.isfile(file):
        return False
    with file.open("rb") as opened:
        return b"PRIVATE KEY" in opened.read(4096)
