"""A disposable copy of a project, ignored files and all."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from retinue.workspace import disk, evidence, pool
from retinue.workspace.furnishing import Relinker
from retinue.workspace.git import Git
from retinue.workspace.private import Template
from retinue.workspace.repository import Repository


class Scratch:
    def __init__(self, root: Path, env: Mapping[str, str], state: Path, run_id: str) -> None:
        self.slot = pool.scratch_slot(state, run_id)
        self.path = self.slot / "tree" / (root.name or "root")
        self._root = root
        self._env = env
        self._state = state
        self._run_id = run_id

    @property
    def exists(self) -> bool:
        return (self.slot / "files").exists()

    def make(self) -> None:
        self.remove()
        self.path.parent.mkdir(parents=True)
        pool.try_take(self.slot, self._run_id)
        disk.copy(self._root, self.path, Relinker(self._root, self.path), skip=self._state)
        if (self.path / ".git").is_file():  # a linked worktree or a submodule, whose Git folder is elsewhere
            (self.path / ".git").unlink()
            with closing(Repository(self._root, self._env, self._state)) as source:
                Template(source).write(self.path / ".git", source.head(), source.git_dir / "index")
        evidence.note_files(self.path, self.slot / "files")

    def changed_files(self) -> list[str]:
        return evidence.files_changed_since(self.path, self.slot / "files", Git.at(self._root, self._env))

    def remove(self) -> None:
        disk.remove(self.slot / "files")
        disk.remove(self.slot)


def surroundings(root: Path, env: Mapping[str, str]) -> tuple[list[Path], list[str]]:
    """A project's Git folder and its ignored folders, if it is under Git."""
    git = Git.at(root, env)
    if not (root / ".git").exists():
        return [], []
    ignored = git.fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory", ok=(0, 128))
    return git_folders(root, env), [path[:-1] for path in ignored if path.endswith("/")]


def git_folders(root: Path, env: Mapping[str, str]) -> list[Path]:
    found = Git.at(root, env).line("rev-parse", "--path-format=absolute", "--git-common-dir", ok=(0, 128))
    return [Path(found)] if found and (root / ".git").exists() else []
