"""The user's repository: snapshots of its working tree, merges of trees, and refs. Its index is never written."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from retinue.errors import WorkspaceError
from retinue.workspace import disk
from retinue.workspace.git import Git, nul_separated

ABSENT, LINK, SUBMODULE = "000000", "120000", "160000"
_SNAPSHOT_TRIES = 5
_SMUDGING = ("smudge", "process")
_UNCOMMITTED = "Uncommitted work"
# In place of the user's merge drivers, many of which just keep one side. Its labels look like Git's own.
_TEXT_MERGE = f"git merge-file -L {'0' * 40} -L base -L {'1' * 40} %A %O %B || exit 1"


class Change(Struct, frozen=True):
    path: str
    old_mode: str
    new_mode: str
    old_id: str
    new_id: str


class Survey(Struct):
    """How a working tree differs from an index."""

    changed: list[str] = []
    deleted: list[str] = []
    ignored_folders: list[str] = []
    ignored_files: list[str] = []
    repositories: list[str] = []

    @classmethod
    def of(cls, git: Git) -> "Survey":
        survey = cls()
        options = "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=all", "--ignored=matching"
        for entry in git.fields("status", *options):
            code, path = entry[:2], entry[3:]
            if path.endswith("/"):
                (survey.ignored_folders if code == "!!" else survey.repositories).append(path[:-1])
            elif code == " D" or (code[1] == "D" and code[0] not in "UD"):
                survey.deleted.append(path)
            elif code == "!!":
                survey.ignored_files.append(path)
            elif code[1] != " ":
                survey.changed.append(path)
        return survey

    def write_tree(self, git: Git) -> str:
        """Bring the index up to date, and store it as a tree."""
        if self.deleted:
            git.raw("update-index", "-z", "--force-remove", "--stdin", stdin=nul_separated(self.deleted))
        if self.changed:
            git.raw(
                "update-index", "-z", "--add", "--remove", "--replace", "--stdin", stdin=nul_separated(self.changed)
            )
        return git.line("write-tree")


class Repository:
    def __init__(self, root: Path, env: Mapping[str, str], state: Path, objects: Path | None = None) -> None:
        """With `objects`, what snapshots write goes there, and the repository is not touched at all."""
        self.root = root
        self.state = state
        self.ignored_folders: list[str] = []
        # Paths that have landed. Snapshots hold them even if they are ignored.
        self.carried: set[str] = set()
        found = Git.at(root, env).attempt("rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir")
        if found.returncode:
            raise WorkspaceError(f"Git cannot use {root}: {found.stderr.decode(errors='replace').strip()}")
        self.git_dir, self.common_dir = map(Path, os.fsdecode(found.stdout).splitlines())
        self.git = Git.at(root, env).using(GIT_DIR=self.git_dir, GIT_WORK_TREE=root)
        if objects:
            (_made(objects / "info") / "alternates").write_bytes(bytes(self.common_dir / "objects"))
            self.git = self.git.using(GIT_OBJECT_DIRECTORY=objects)
        self._scratch = tempfile.TemporaryDirectory(prefix="git-", dir=_made(state / "tmp"), ignore_cleanup_errors=True)
        self.git = self.git.using(GIT_INDEX_FILE=Path(self._scratch.name, "none"))
        self._snapshotting = threading.Lock()
        self._index_copied: disk.Signature | None = None

    def close(self) -> None:
        self._scratch.cleanup()

    @contextmanager
    def indexed(self, git: Git | None = None, like: Path | None = None) -> Iterator[Git]:
        """Git with a throwaway index, which starts empty or as a copy of `like`."""
        with tempfile.TemporaryDirectory(dir=self._scratch.name) as folder:
            if like:
                shutil.copy2(like, f"{folder}/index")
            yield (git or self.git).using(GIT_INDEX_FILE=f"{folder}/index")

    def snapshot(self, also: Iterable[str] = ()) -> str:
        """The working tree as it is now, without ignored files except those in `also`."""
        index = Path(self._scratch.name, "index")
        git = self.git.using(GIT_INDEX_FILE=index)
        with self._snapshotting:
            for tries_left in reversed(range(_SNAPSHOT_TRIES)):
                self._copy_index(index)
                survey = Survey.of(git)
                self.ignored_folders = [p for p in survey.ignored_folders + survey.repositories if not self._is_ours(p)]
                survey.changed = [path for path in survey.changed if not self._is_ours(path)]
                survey.changed += (path for path in {*also, *self.carried} if os.path.isfile(self.root / path))
                try:
                    return survey.write_tree(git)
                except WorkspaceError:  # a file may have changed while Git read it
                    self._index_copied = None
                    if not tries_left:
                        raise
        raise AssertionError

    def _copy_index(self, index: Path) -> None:
        """The copy is kept while the user's stays the same, so that changed files are hashed only once."""
        status = disk.status_of(self.git_dir / "index")
        if (current := disk.signature(status) if status else ()) != self._index_copied:
            index.unlink(missing_ok=True)
            # Its mtime tells Git which files may have changed within the second in which it was written.
            with suppress(FileNotFoundError), (self.git_dir / "index").open("rb") as original:
                index.write_bytes(original.read())
                os.utime(index, ns=(0, os.fstat(original.fileno()).st_mtime_ns))
            self._index_copied = current

    def _is_ours(self, path: str) -> bool:
        return f"{self.root}/{path}/".startswith(f"{self.state}/")

    def head(self) -> str | None:
        return self.resolve("HEAD")

    def resolve(self, name: str) -> str | None:
        return self.git.line("rev-parse", "-q", "--verify", name, ok=(0, 1)) or None

    def commit(self, tree: str, parent: str | None, message: str) -> str:
        parents = ["-p", parent] if parent else []
        return self.git.line("commit-tree", "--no-gpg-sign", f"{tree}^{{tree}}", *parents, stdin=message.encode())

    def commit_onto(self, tree: str, parent: str | None, message: str) -> str:
        """As `commit`, but `parent` itself if that would add nothing."""
        return parent if parent and self.resolve(f"{parent}^{{tree}}") == tree else self.commit(tree, parent, message)

    def uncommitted(self, also: Iterable[str] = ()) -> str:
        """A commit of the working tree, on top of HEAD."""
        return self.commit_onto(self.snapshot(also), self.head(), _UNCOMMITTED)

    def uncommitted_left_behind(self, start: str, head: str) -> tuple[str, str] | None:
        """The user's uncommitted work, as an old and a new commit, if `start` has it in its history and `head` not."""
        found = self.git.line("rev-list", "-1", "--parents", f"--grep=^{_UNCOMMITTED}$", start, f"^{head}").split()
        return (found[1] if found[1:] else self.git.line("mktree"), found[0]) if found else None

    def changes(self, old: str, new: str) -> list[Change]:
        fields = self.git.fields("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new)
        return [Change(path, *info[1:].split()[:4]) for info, path in zip(fields[::2], fields[1::2], strict=True)]

    def patch(self, old: str, new: str) -> bytes:
        return self.git.raw("diff-tree", "-p", "-M", "--binary", "--no-ext-diff", "--no-textconv", old, new)

    def merge(self, base: str, ours: str, theirs: str) -> tuple[str, list[str]]:
        """The merged tree, with markers in it, and the paths that conflict."""
        # Git 2.38 takes no merge base, so the history is made to have just that one.
        origin = self.commit(base, None, "base")
        sides = self.commit(ours, origin, "ours"), self.commit(theirs, origin, "theirs")
        drivers = (name for name, _ in self.settings if name.startswith("merge.") and name.endswith(".driver"))
        git = self.git.using(*(f"{name}={_TEXT_MERGE}" for name in drivers))
        fields = git.fields("merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", *sides, ok=(0, 1))
        if not fields:
            raise WorkspaceError("git merge-tree gave no result; Git 2.38 or newer is needed")
        return fields[0], [path for path in dict.fromkeys(fields[1:]) if path]

    def set_refs(self, refs: Mapping[str, str | None]) -> None:
        """None deletes a ref."""
        orders = (f"update {ref} {commit}\n" if commit else f"delete {ref}\n" for ref, commit in refs.items())
        self.git.using("core.packedRefsTimeout=10000").raw("update-ref", "--stdin", stdin="".join(orders).encode())

    def refs(self, *prefixes: str) -> dict[str, str]:
        lines = self.git.line("for-each-ref", "--format=%(refname) %(objectname)", *prefixes).split("\n")
        return {line.partition(" ")[0]: line.partition(" ")[2] for line in lines if line}

    def submodules(self, tree: str) -> list[str]:
        if not (self.root / ".gitmodules").exists():
            return []
        entries = self.git.fields("ls-tree", "-r", "-d", "-z", tree)
        return [entry.partition("\t")[2] for entry in entries if entry.startswith(SUBMODULE)]

    @cached_property
    def settings(self) -> list[tuple[str, str]]:
        entries = (entry.partition("\n") for entry in self.git.fields("config", "--list", "-z"))
        return [(name, value if has_value else "true") for name, has_value, value in entries]

    def smudged(self, old: str, new: str) -> list[str]:
        """The changed paths whose content is not what Git stores, as with LFS."""
        settings = (name.split(".") for name, value in self.settings if value not in ("", "cat"))
        filters = {".".join(parts[1:-1]) for parts in settings if parts[0] == "filter" and parts[-1] in _SMUDGING}
        if not filters:
            return []
        paths = [change.path for change in self.changes(old, new) if change.new_mode != ABSENT]
        return [path for path, name in zip(paths, self.filters_of(paths), strict=True) if name in filters]

    def filters_of(self, paths: Iterable[str]) -> list[str]:
        return self.git.fields("check-attr", "-z", "--stdin", "filter", stdin=nul_separated(paths))[2::3]

    def operation_under_way(self) -> str | None:
        signs = {"MERGE_HEAD": "merge", "rebase-merge": "rebase", "rebase-apply": "rebase"}
        signs |= {"CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}
        return next((name for sign, name in signs.items() if (self.git_dir / sign).exists()), None)


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder
