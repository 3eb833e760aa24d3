"""What Git tracks in a project. That is the project's own text, which is never masked."""

import os
import shutil
import subprocess
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Literal

from retinue.credentials import is_credential_file
from retinue.generated import is_generated_folder
from retinue.processes.git_variables import QUIET_GIT, for_git
from retinue.tools.secrets import holds_credentials

# Where a piece of text is. `uncommitted` is in a tracked file, but not in its committed version.
Standing = Literal["committed", "uncommitted", "untracked"]
# In each untracked folder, so that a large set of data cannot hold up a command.
_MOST_FILES_SEARCHED = 5000
_MOST_PATH_ARGUMENTS = 200


class TrackedFiles:
    """A project's tracked files: those of its index, or of a `commit`. Only `freeze` needs the temporary folder."""

    def __init__(
        self,
        root: str,
        env: Mapping[str, str],
        temporary_folder: Callable[[], Path] | None = None,
        commit: str | None = None,
    ) -> None:
        self.root = root
        self._env = env
        self._temporary_folder = temporary_folder
        self._is_from_commit = commit is not None
        self._commit = commit or "HEAD"
        self._index: Path | None = None

    @property
    def _is_under_git(self) -> bool:
        return os.path.exists(f"{self.root}/.git")

    def freeze(self) -> None:
        """Fix which files count as tracked, so that a command's `git add -A` cannot lift a mask."""
        if self._index or not self._is_under_git:
            return
        assert self._temporary_folder
        original, *commit = self._git("rev-parse", "--git-path", "index", "--revs-only", self._commit).split("\n")
        self._commit = commit[0] if commit and commit[0] else "no commit yet"
        self._index = self._temporary_folder() / f"tracked-{os.urandom(4).hex()}"
        if self._is_from_commit:
            self._git("read-tree", self._commit)
        else:
            with suppress(OSError):
                shutil.copy2(os.path.join(self.root, original), self._index)

    def uncommitted_credential_files(self, untracked: list[str] | None = None) -> list[str]:
        """The credential files at any depth, ignored or not, apart from installed packages and build output.

        `untracked` saves listing what Git does not track. Its folders end in a slash.
        """
        if not self._is_under_git:
            return _credential_files_below(self.root)
        found = [f"{self.root}/.git/config"]
        if untracked is None:
            untracked = self._paths("ls-files", "-z", "--others", "--directory")
        likeliest_first = sorted([*untracked, *self._newly_staged()], key=lambda path: not _is_likely(path))
        for path in likeliest_first[:_MOST_FILES_SEARCHED]:
            if path.endswith("/"):
                found += _credential_files_below(f"{self.root}/{path[:-1]}")
            elif holds_credentials(f"{self.root}/{path}"):
                found.append(f"{self.root}/{path}")
        for submodule in self._submodules():
            found += submodule.uncommitted_credential_files()
        return found

    def standing_of(self, quotes: Collection[str], path: str | None) -> dict[str, Standing]:
        """Whether tracked files hold each quote, or with a `path`, whether that file does."""
        standing: dict[str, Standing] = dict.fromkeys(quotes, "untracked")
        if not self._is_under_git:
            return standing
        if self._is_from_commit:
            self.freeze()
        files, on_disk = self._search(quotes, [path] if path else [])
        # A file that has only been staged is not yet the project's: `git add -A` takes a stray `.env` along.
        if on_disk and not any(map(holds_credentials, self._only_staged(files))):
            standing |= dict.fromkeys(on_disk, "uncommitted")
        # To search a whole commit is slow, so it is searched only where it differs or was seen to match.
        files += [path] if path else self._paths("diff-index", "-z", "--name-only", self._commit, "--")
        if files:
            committed = self._search(quotes, files if len(files) <= _MOST_PATH_ARGUMENTS else [], self._commit)[1]
            standing |= dict.fromkeys(committed, "committed")
        if path is None:
            names = self._git("ls-tree", "-r", "-z", "--name-only", self._commit)
            standing |= {quote: "committed" for quote in quotes if quote in names}
        return standing

    def _newly_staged(self) -> list[str]:
        return self._paths("diff", "--cached", "-z", "--name-only", "--no-renames", "--diff-filter=A")

    def _only_staged(self, paths: list[str]) -> list[str]:
        return [f"{self.root}/{path}" for path in set(paths) & set(self._newly_staged())]

    def _submodules(self) -> list["TrackedFiles"]:
        if not os.path.exists(f"{self.root}/.gitmodules"):
            return []
        entries = self._paths("ls-files", "-z", "--stage")
        paths = [entry.partition("\t")[2] for entry in entries if entry.startswith("160000")]
        return [TrackedFiles(f"{self.root}/{path}", self._env) for path in paths]

    def _search(self, quotes: Collection[str], paths: Sequence[str], *commit: str) -> tuple[list[str], set[str]]:
        """The files that hold any of the quotes, and those quotes."""
        form = "-z", "-I", "-F", "--only-matching", "--no-color", "--no-line-number", "--no-column"
        # The quotes are not arguments, which other users can see.
        output = self._git(
            "grep", *form, "--recurse-submodules", "-f", "-", *commit, "--", *paths, stdin="\n".join(quotes)
        )
        hits = [line.partition("\0") for line in output.split("\n") if line]
        matched = "\n".join({text for _, _, text in hits})
        return sorted({file for file, _, _ in hits}), {quote for quote in quotes if quote in matched}

    def _paths(self, *arguments: str) -> list[str]:
        return self._git(*arguments).split("\0")[:-1]

    def _git(self, *arguments: str, stdin: str = "") -> str:
        """Git's output. A failure gives none, and so leaves more masked."""
        env = for_git(self._env) | {"GIT_LITERAL_PATHSPECS": "1", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
        if self._index:
            env["GIT_INDEX_FILE"] = str(self._index)
        with suppress(OSError):
            given = stdin.encode(errors="replace")
            done = subprocess.run([*QUIET_GIT, *arguments], cwd=self.root, env=env, input=given, capture_output=True)
            return os.fsdecode(done.stdout)
        return ""


def _is_likely(path: str) -> bool:
    return path.endswith("/") or is_credential_file(path)


def _credential_files_below(top: str) -> list[str]:
    return [path for path in islice(_files_below(top), _MOST_FILES_SEARCHED) if holds_credentials(path)]


def _files_below(top: str) -> Iterator[str]:
    for folder, folders, names in os.walk(top):
        if folder.endswith("/.git"):
            folders.clear()
            yield f"{folder}/config"
        elif is_generated_folder(folder, is_ignored=False):
            folders.clear()
        else:
            yield from (f"{folder}/{name}" for name in names)
