"""Masking what a model is about to be sent. One rule: credentials are masked, unless a tracked file holds them."""

import asyncio
import glob
import os
import re
import time
from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

from retinue import credentials, secret_shapes
from retinue.credentials import Credential
from retinue.redaction import replaced
from retinue.secret_shapes import Match
from retinue.tools.secrets import MASK, Secrets, credentials_in, holds_credentials
from retinue.tools.tracked import Standing, TrackedFiles

_SEARCH_AGAIN_SECONDS = 20
_MOST_NAMED_FILES = 200


class _Found(NamedTuple):
    # Credentials from the environment or from uncommitted files, and other text that looks like one.
    known: list[Match]
    suspected: list[Match]


class Masker:
    """Masks the credentials in what one agent is shown."""

    def __init__(
        self, secrets: Secrets, tracked: TrackedFiles, just_listed: Callable[[], list[str] | None] = lambda: None
    ) -> None:
        # Whether the agent has been shown a mask.
        self.has_masked = False
        self._secrets = secrets
        self._tracked = tracked
        self._just_listed = just_listed
        # From the files that this agent has read, which may turn out to be tracked.
        self._read: set[Credential] = set()
        # What the agent and its user have written. The provider has that already.
        self._said: list[str] = []
        # By quote, and the file that it was looked for in.
        self._standing: dict[tuple[str, str | None], Standing] = {}

    def add_said(self, text: str) -> None:
        """Take in text that the agent or its user wrote, which need not be masked again."""
        self._said.append(text)

    def learn_file(self, path: str, *, may_hold_key: bool = True) -> None:
        """Take in the credentials of a file of which only a part may be shown."""
        is_worth_reading = holds_credentials if may_hold_key else credentials.is_credential_file
        if is_worth_reading(path):
            self._read |= credentials_in(path)

    async def search_project(self) -> None:
        """Learn the project's credentials. A command can print any of its files, in any form, so this comes first."""
        await asyncio.to_thread(self._search_project)

    def learn_files_named_in(self, command: str, cwd: str) -> None:
        """Learn the credentials of the files that a command names, which may be new, or outside the project."""
        home = self._secrets.clean_env.get("HOME", "~")
        as_written = re.findall(r"[\w.~$/*-]+", command[:5000])
        words = {re.sub(r"^(~|\$HOME)(?=/)", lambda _: home, word) for word in as_written}
        for word in words:
            paths = glob.iglob(word, root_dir=cwd, include_hidden=True) if word.count("*") == 1 else [word]
            for path in islice(paths, _MOST_NAMED_FILES):
                self.learn_file(os.path.join(cwd, path))

    async def mask(self, text: str, file: str | None = None) -> str:
        """`text` with its credentials masked. `file` is the project's file that it is from, if it is from one."""
        return await self._mask(text, self._find(text), file)

    async def mask_bytes(self, data: bytes, file: str | None = None) -> bytes:
        text = data.decode(errors="surrogateescape")
        masked = await self.mask(text, file)
        return data if masked is text else masked.encode(errors="surrogateescape")

    async def mask_prompt(self, text: str) -> str:
        """A prompt with only known values masked. What merely looks like a secret there is meant to be seen."""
        known = [each for each in self._secrets.credentials if each.value in text and each.is_distinctive]
        return await self._mask(text, _Found(_occurrences(text, known), []), None)

    def mask_file(self, text: str, file: str) -> str:
        """As `mask`, but it blocks."""
        return self._masked(text, self.hidden_in(text, file))

    def hidden_in(self, text: str, file: str) -> list[Match]:
        """What would be masked in a file's text. This blocks."""
        found = self._find(text)
        self._look_up(found, file)
        return self._untracked(text, found, file)

    async def _mask(self, text: str, found: _Found, file: str | None) -> str:
        if found.known or found.suspected:
            await asyncio.to_thread(self._look_up, found, file)
        return self._masked(text, self._untracked(text, found, file))

    def _find(self, text: str) -> _Found:
        known = _occurrences(text, [each for each in self._secrets.credentials if each.value in text])
        suspected = _occurrences(text, [each for each in self._read if each.value in text])
        suspected += *secret_shapes.shaped(text), *secret_shapes.named_literals(text)
        said = {quote for quote in {match.quote for match in known + suspected} if self._was_said(quote)}
        return _Found(
            [match for match in known if match.quote not in said],
            [match for match in suspected if match.quote not in said],
        )

    def _was_said(self, quote: str) -> bool:
        return any(quote in text for text in self._said)

    def _look_up(self, found: _Found, file: str | None) -> None:
        new = {match.quote for match in found.known + found.suspected if (match.quote, file) not in self._standing}
        if new:
            self._standing |= {(quote, file): each for quote, each in self._tracked.standing_of(new, file).items()}

    def _untracked(self, text: str, found: _Found, file: str | None) -> list[Match]:
        # A known secret that is only in a tracked file's uncommitted lines was most likely copied or staged there.
        matches = [match for match in found.known if self._standing[match.quote, file] != "committed"]
        matches += (match for match in found.suspected if self._standing[match.quote, file] == "untracked")
        for key in self._secrets.keys:  # a provider's key is masked wherever it is
            matches += (Match(start, start + len(key), key) for start in credentials.positions(text, key))
        return matches

    def _masked(self, text: str, matches: list[Match]) -> str:
        if not matches:
            return text
        self.has_masked = True
        # As long as what it hides, so that offsets into a file hold.
        return replaced(text, matches, lambda length: MASK.ljust(length, "*"))

    def _search_project(self) -> None:
        secrets = self._secrets
        tracked = self._tracked
        tracked.freeze()
        with secrets.searching:
            searched_at, files = secrets.searched.get(tracked.root, (0, []))
            if not searched_at or time.monotonic() - searched_at > _SEARCH_AGAIN_SECONDS:
                files = tracked.uncommitted_credential_files(self._just_listed())
                secrets.searched[tracked.root] = time.monotonic(), files
            secrets.learn_files(files)


def _occurrences(text: str, found: Iterable[Credential]) -> list[Match]:
    return [match for each in found for match in credentials.occurrences(text, each)]
