"""A private checkout: made to match a tree exactly, however it was left, and later read back as one."""

import marshal
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec import Struct, structs

from retinue.errors import WorkspaceError
from retinue.workspace import disk, private
from retinue.workspace.git import Git, nul_separated
from retinue.workspace.provisioning import UNMISSED
from retinue.workspace.repository import Repository
from retinue.workspace.survey import Survey


class Manifest(Struct):
    """What was in the checkout when it was handed over. Git's own clean-up misses modes, nested `.git`s and more."""

    tree: str = ""
    config: str = ""
    files: dict[str, disk.Signature] = {}
    # What copies, links and the setup command added or changed, and a digest of what they were made from.
    built: dict[str, disk.Signature] = {}
    built_from: str = ""


class Capture(Struct, frozen=True):
    """A checkout as its child left it: its files as a tree, and what that tree does not hold."""

    tree: str
    head: str | None
    # Changes that no tree can hold, and refs with work that is not in it.
    obstacles: list[str]
    strays: list[str]
    # What the child made that Git ignores, and the files that it keeps from other users.
    ignored: list[str]
    private: list[str]


class Checkout:
    def __init__(self, source: Repository, checkout_dir: Path) -> None:
        self.checkout_dir = checkout_dir
        # Tools often take a project's name from its folder's.
        self.path = checkout_dir / "tree" / (source.root.name or "root")
        self._source = source
        self._index = checkout_dir / "index"

    @cached_property
    def _git(self) -> Git:
        # The user's Git folder, not the child's: a child can rewrite its own settings to start any program.
        strict = "core.sparseCheckout=false", "core.trustctime=true", "core.checkStat=default"
        return self._source.git.using(*strict, cwd=self.path, GIT_WORK_TREE=self.path, GIT_INDEX_FILE=self._index)

    def borrow_from_store(self) -> None:
        """Point a checkout of format 1 at the snapshot store. It borrowed its snapshot from the user's repository."""
        with suppress(FileNotFoundError):
            (self.path / ".git/objects/info/alternates").write_bytes(bytes(self._source.store.objects) + b"\n")

    def reset(self, template: private.Template, head: str, tree: str, built_from: str) -> bool:
        """Make the files those of `tree`. Returns whether what was built from `built_from` is still there, intact."""
        manifest, changed = self._reusable(template, tree)
        # If this is cut short, the next reset starts from nothing.
        (self.checkout_dir / "manifest").unlink(missing_ok=True)
        self.path.mkdir(parents=True, exist_ok=True)
        self.path.chmod(0o755)
        built = manifest.built if manifest.built_from == built_from else {}
        found = disk.scan(self.path, manifest.files | built)
        if not built.keys() <= found.keys():
            built = {}
            found = disk.scan(self.path, manifest.files)
        if manifest.tree:
            # Every file that is left is known to be intact, so Git need not hash the recent ones again.
            os.utime(self._index, (time.time() + 2,) * 2)
        else:
            self._index.unlink(missing_ok=True)
        (self.checkout_dir / "index.lock").unlink(missing_ok=True)
        self._git.raw("read-tree", "--reset", "-u", tree)

        files = None
        if manifest.tree:
            removed = manifest.files.keys() - found.keys()
            files = self._signed(manifest.files, {*changed, *removed})
        self._save(Manifest(tree, template.config, files or disk.scan(self.path), built, built_from if built else ""))
        template.write(self.path / ".git", head, self._index, self._source.store.objects)
        return bool(built)

    def _reusable(self, template: private.Template, tree: str) -> tuple[Manifest, list[str]]:
        manifest = self._manifest()
        if manifest.config == template.config and self._index.exists():
            with suppress(WorkspaceError):  # the old tree may have been pruned
                changed = [] if tree == manifest.tree else [c.path for c in self._source.changes(manifest.tree, tree)]
                if not any(path.endswith(".gitattributes") for path in changed):
                    return manifest, changed
        return Manifest(), []

    def _signed(self, files: dict[str, disk.Signature], changed: set[str]) -> dict[str, disk.Signature]:
        for path in changed.union(*map(disk.ancestors, changed)):
            if status := disk.status_of(self.path / path):
                files[path] = disk.signature(status)
            else:
                files.pop(path, None)
        return files

    def record_built(self, built_from: str) -> None:
        manifest = self._manifest()
        found = {path: signed for path, signed in disk.scan(self.path).items() if path.partition("/")[0] != ".git"}
        manifest.built = {path: signed for path, signed in found.items() if manifest.files.get(path) != signed}
        manifest.built |= dict.fromkeys(manifest.files.keys() - found.keys(), ())
        # The next reset undoes a change to a tracked file, so such a build cannot be used again.
        manifest.built_from = "" if manifest.built.keys() & manifest.files.keys() else built_from
        self._save(manifest)

    def capture(self, written: Iterable[str]) -> Capture:
        """Store the files as they are now. `written` are paths to include even if they are ignored."""
        manifest = self._manifest()
        if not manifest.tree:
            raise WorkspaceError("the record of how the checkout began is missing")
        head, strays, forced = self._read_childs_repository()
        submodules = self._source.submodules(manifest.tree)
        with self._source.indexed(self._git, like=self._index) as git:
            survey = Survey.of(git)
            survey.changed = [path for path in survey.changed if not self._was_built(path, manifest)]
            survey.deleted = [path for path in survey.deleted if manifest.built.get(path) != ()]
            made = [
                path
                for path in survey.ignored_files + survey.ignored_folders
                if path not in manifest.built and path.rpartition("/")[2] not in UNMISSED
            ]
            wanted = {*forced, *written, *self._moved_into(made, survey.deleted, manifest)}
            survey.changed += (path for path in wanted if self._can_carry(path, submodules))
            tree = survey.write_tree(git)
        obstacles = list(self._obstacles(survey.repositories, submodules, manifest))
        stored = {*survey.changed}
        ignored = [path for path in made if any(file not in stored for file in self._files_in(path))]
        owner_only = [path for path in stored if disk.is_private(self.path / path)]
        return Capture(tree, head, obstacles, strays, ignored, owner_only)

    def _read_childs_repository(self) -> tuple[str | None, list[str], list[str]]:
        """Its HEAD if that has moved, its refs with other work, and the ignored files that it told Git to track."""
        head = None
        try:
            head, strays = private.collect_commits(self._source, self.path / ".git")
            forced = private.force_added(self._source, self.path) if self._index_was_changed() else []
        except (WorkspaceError, OSError) as error:
            return head, [f"its Git folder, which is damaged ({error})"], []
        return head, strays, forced

    def _obstacles(self, repositories: list[str], submodules: list[str], manifest: Manifest) -> Iterator[str]:
        for path in repositories:
            if not self._was_built(path, manifest):
                yield f"it made a Git repository in {path}/"
        for path in submodules:
            if self._wrote_in(path, manifest):
                yield f"it wrote inside the submodule {path}"

    def _moved_into(self, ignored: list[str], deleted: list[str], manifest: Manifest) -> Iterator[str]:
        """Files that were moved to where Git ignores them. Without them, only the deletion would land."""
        gone = {manifest.files.get(path, ())[1::2] for path in deleted}  # sizes and inodes
        if not gone:
            return
        for path in ignored:
            for file in self._files_in(path):
                if disk.signature((self.path / file).lstat())[1::2] in gone:
                    yield file

    def _files_in(self, path: str) -> Iterator[str]:
        if (self.path / path).is_symlink() or not (self.path / path).is_dir():
            yield path
            return
        for folder, _, names in os.walk(self.path / path):
            yield from (os.path.relpath(f"{folder}/{name}", self.path) for name in names)

    def current_tree(self) -> str:
        """The files as a tree, without disturbing whoever is at work on them."""
        with self._source.indexed(self._git, like=self._index) as git:
            survey = Survey.of(git)
            manifest = self._manifest()
            survey.changed = [path for path in survey.changed if not self._was_built(path, manifest)]
            return survey.write_tree(git)

    def follow(self, old: str, new: str, head: str | None) -> None:
        """Make someone else's change from one tree to another, and leave all other files alone."""
        with self._source.indexed(self._git, like=self._index) as git:
            Survey.of(git).write_tree(git)
            git.raw("read-tree", "-m", "-u", old, new)
        if head:
            private.move_head(self._source, self.path / ".git", head)

    def modified(self) -> list[str]:
        """The tracked files whose content is not as it was handed over."""
        manifest = self._manifest()
        with self._source.indexed(self._git, like=self._index) as git:
            paths = git.fields("diff", "--name-only", "-z", "--no-ext-diff", "--ignore-submodules=all")
        return [path for path in paths if not self._was_built(path, manifest)]

    def _index_was_changed(self) -> bool:
        theirs = disk.status_of(self.path / ".git/index")
        return theirs is not None and theirs.st_mtime_ns != self._index.stat().st_mtime_ns

    def _was_built(self, path: str, manifest: Manifest) -> bool:
        """Whether a change is the doing of set-up alone."""
        if path in manifest.built:
            status = disk.status_of(self.path / path)
            return status is not None and disk.signature(status) == manifest.built[path]
        return False

    def _can_carry(self, path: str, submodules: list[str]) -> bool:
        file = self.path / path
        return (
            not os.path.isabs(path)
            and file.is_file()
            and file.parent.resolve() == file.parent
            and not {*disk.ancestors(path)} & {*submodules}
        )

    def _wrote_in(self, submodule: str, manifest: Manifest) -> bool:
        prefix = f"{submodule}/"
        before = {
            path.removeprefix(prefix): signed for path, signed in manifest.built.items() if path.startswith(prefix)
        }
        now = disk.scan(self.path / submodule) if (self.path / submodule).is_dir() else {}
        touched = {path for path, signed in before.items() ^ now.items() if len(signed) > 1}
        if touched and (self._source.root / submodule / ".git").exists():
            own = Git.at(self._source.root / submodule, self._source.git.env)
            touched -= {*own.fields("check-ignore", "-z", "--stdin", stdin=nul_separated(touched), ok=(0, 1, 128))}
        return bool(touched)

    def _manifest(self) -> Manifest:
        try:
            return Manifest(*marshal.loads((self.checkout_dir / "manifest").read_bytes()))
        except (FileNotFoundError, EOFError, ValueError, TypeError):
            return Manifest()

    def _save(self, manifest: Manifest) -> None:
        (self.checkout_dir / "manifest").write_bytes(marshal.dumps(structs.astuple(manifest)))
        disk.outlast_timestamps(self.checkout_dir / "manifest")
