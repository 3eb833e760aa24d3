"""What Git tracks in a project. That is the project's own text, which is never masked."""

import os
import shutil
import subprocess
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from retinue.credentials import is_credential_file
from retinue.generated import is_generated_folder
from retinue.processes.git_variables import QUIET_GIT, for_git

# In each untracked folder, so that a large set of data cannot hold up a command.
_MOST_FOLDERS_SEARCHED = 2000
_MOST_PATH_ARGUMENTS = 200


class TrackedFiles:
    def __init__(
        self,
        root: str,
        env: Mapping[str, str],
        temporary_folder: Callable[[], Path] | None = None,
        commit: str | None = None,
    ) -> None:
        """`freeze` needs the folder. With a `commit`, the tracked files are that commit's, and not the index's."""
        self.root = root
        self._env = env
        self._temporary_folder = temporary_folder
        self._commit = commit
        self._index: Path | None = None

    def freeze(self) -> None:
        """From now on, what a command adds to Git does not count: `git add -A` must not lift a mask."""
        if self._index or not os.path.exists(f"{self.root}/.git"):
            return
        original = f"{self.root}/.git/index"
        if not os.path.isdir(f"{self.root}/.git"):
            original = os.path.join(self.root, self._git("rev-parse", "--git-path", "index").removesuffix("\n"))
        assert self._temporary_folder
        self._index = self._temporary_folder() / f"tracked-{os.urandom(4).hex()}"
        if self._commit:
            self._git("read-tree", self._commit)
        else:
            with suppress(OSError):
                shutil.copy2(original, self._index)

    def untracked_credential_files(self) -> list[str]:
        """At any depth, ignored or not, apart from installed packages and build output."""
        if not os.path.exists(f"{self.root}/.git"):
            return list(_credential_files_below(self.root))
        found = [f"{self.root}/.git/config"]
        for path in self._git("ls-files", "-z", "--others", "--directory").split("\0")[:-1]:
            if path.endswith("/"):
                found += _credential_files_below(f"{self.root}/{path[:-1]}")
            elif is_credential_file(path):
                found.append(f"{self.root}/{path}")
        return found

    def holding(self, quotes: Collection[str], path: str | None) -> tuple[set[str], set[str]]:
        """The quotes that tracked files hold, or the one at `path`: as they are on disk, and as Git has them."""
        if not os.path.exists(f"{self.root}/.git"):
            return set(), set()
        if self._commit:
            self.freeze()
        files, on_disk = self._search(quotes, [path] if path else [])
        if not on_disk:
            return on_disk, on_disk
        return on_disk, self._search(on_disk, files if len(files) <= _MOST_PATH_ARGUMENTS else [], "--cached")[1]

    def _search(self, quotes: Collection[str], paths: Sequence[str], *options: str) -> tuple[list[str], set[str]]:
        form = "-z", "-I", "-F", "--only-matching", "--no-color", "--no-line-number", "--no-column"
        # Not as arguments, which other users can see.
        output = self._git("grep", *options, *form, "-f", "-", "--", *paths, stdin="\n".join(quotes))
        hits = [line.partition("\0") for line in output.split("\n") if line]
        matched = "\n".join({text for _, _, text in hits})
        return sorted({file for file, _, _ in hits}), {quote for quote in quotes if quote in matched}

    def _git(self, *arguments: str, stdin: str = "") -> str:
        """A failure gives no output, and so leaves more masked."""
        env = for_git(self._env) | {"GIT_LITERAL_PATHSPECS": "1", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
        if self._index:
            env["GIT_INDEX_FILE"] = str(self._index)
        with suppress(OSError):
            given = stdin.encode(errors="replace")
            done = subprocess.run([*QUIET_GIT, *arguments], cwd=self.root, env=env, input=given, capture_output=True)
            return os.fsdecode(done.stdout)
        return ""


def _credential_files_below(top: str) -> Iterator[str]:
    for folder, folders, names in islice(os.walk(top), _MOST_FOLDERS_SEARCHED):
        if is_generated_folder(folder, is_ignored=False):
            folders.clear()
        elif folder.endswith("/.git"):
            folders.clear()
            yield f"{folder}/config"
        else:
            yield from (f"{folder}/{name}" for name in names if is_credential_file(name))
