"""Which of a project's files the user has approved. Approval is of content, so any change needs it again."""

import hashlib
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from retinue.documents import read_text
from retinue.errors import RetinueError


class Trust:
    """The user's approvals. Each is an empty file named by a digest, so that processes never write the same thing."""

    def __init__(self, state: Path) -> None:
        self._state = state

    def read(self, path: Path) -> str | None:
        """The text of a file, if that very text is approved. To skip one that has changed would drop its safeguards."""
        try:
            text = read_text(path) if path.is_file() else None
        except RetinueError:
            text = None
        if text is not None and self._approval(path, text).exists():
            return text
        if path.exists() and self.was_approved(path):
            raise RetinueError(f"{path} has changed since you trusted it; read it, then run `retinue trust`")
        return None

    def was_approved(self, path: Path) -> bool:
        return any(self._approvals(path))

    def approve(self, texts: dict[Path, str]) -> None:
        self.revoke(texts)
        self._state.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(exist_ok=True)
        for path, text in texts.items():
            self._approval(path, text).touch()

    def revoke(self, paths: Iterable[Path]) -> None:
        for path in paths:
            for approval in self._approvals(path):
                approval.unlink(missing_ok=True)

    @cached_property
    def _folder(self) -> Path:
        return self._state / "trusted"

    def _approvals(self, path: Path) -> Iterable[Path]:
        return self._folder.glob(f"{_digest(os.fsencode(path))}-*")

    def _approval(self, path: Path, text: str) -> Path:
        return self._folder / f"{_digest(os.fsencode(path))}-{_digest(text.encode())}"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
