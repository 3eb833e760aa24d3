"""The repositories of a shared tree: its own, and those inside it. A task may delete or break any of them."""

from collections.abc import Mapping
from pathlib import Path

from retinue.errors import WorkspaceError
from retinue.workspace.repository import Repository


class Repositories:
    """A tree's repositories by prefix: "" for the project's own, and "path/" for each that is inside it."""

    def __init__(self, root: Path, env: Mapping[str, str], state: Path) -> None:
        self._root = root
        self._env = env
        self._state = state
        self._open: dict[str, Repository] = {}

    def __getitem__(self, prefix: str) -> Repository:
        """The repository at a prefix. For one that is gone, its snapshot store stands in."""
        known = self._open.get(prefix)
        if known and not (known.is_under_git and _is_gone(known)):
            return known
        if known:
            self._open.pop(prefix).close()
        try:
            self._open[prefix] = Repository(self._root / prefix, self._env, self._state)
        except WorkspaceError:
            self._open[prefix] = Repository(self._root / prefix, self._env, self._state, use_git=False)
        return self._open[prefix]

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()


def _is_gone(source: Repository) -> bool:
    return not ((source.git_dir / "HEAD").exists() and (source.root / ".git").exists())
