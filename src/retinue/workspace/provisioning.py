"""What a checkout needs beside its tracked files: copies, links, submodules, and a digest of set-up's inputs."""

import hashlib
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from retinue.errors import WorkspaceError
from retinue.generated import CACHE_FOLDERS
from retinue.tools import globs
from retinue.work_types import CheckoutConfig
from retinue.workspace import disk
from retinue.workspace.repository import Repository

# Caches that tools make again by themselves. Nobody needs to be told that they were left out.
UNMISSED = CACHE_FOLDERS | {".idea", ".vscode"}
_MOST_NAMED = 8


class Provisioner:
    def __init__(self, source: Repository, wanted: CheckoutConfig, tree: str) -> None:
        self._source = source
        self._wanted = wanted
        self._submodules = [path for path in source.submodules(tree) if (source.root / path / ".git").exists()]
        self._copied = self._matching(wanted.copy, tree)
        self.linked = self._matching(wanted.link, tree)

    @property
    def has_work(self) -> bool:
        return bool(self._copied or self.linked or self._submodules or self._wanted.setup)

    def digest(self, tree: str) -> str:
        """A digest of all that provisioning a checkout of `tree` depends on."""
        if not self.has_work:
            return ""
        inputs: object = tree
        if not self._wanted.setup:
            inputs = None
        elif self._wanted.setup_inputs is not None:
            tests = [globs.matcher(glob) for glob in self._wanted.setup_inputs]
            entries = self._source.git.fields("ls-tree", "-r", "-t", "-z", tree)
            inputs = [entry for entry in entries if any(test(entry.partition("\t")[2]) for test in tests)]
        return hashlib.sha256(ascii((self._wanted, self._brought, inputs)).encode()).hexdigest()

    @cached_property
    def _brought(self) -> object:
        def state(path: Path, *, deep: bool) -> object:
            return sorted(disk.scan(path).items()) if deep and path.is_dir() else (path.lstat().st_ctime_ns, path.name)

        copied = [state(self._source.root / path, deep=True) for path in self._copied + self._submodules]
        return copied, [state(self._source.root / path, deep=False) for path in self.linked]

    def provision(self, checkout: Path) -> None:
        root = self._source.root
        relink = Relinker(root, checkout)
        for path in self._submodules:
            disk.copy(root / path, checkout / path, relink, skip=root / path / ".git")
        for path in self._copied + self.linked:
            target = checkout / path
            if os.path.lexists(target):  # it is tracked, so it is there already
                continue
            if not target.parent.resolve().is_relative_to(checkout):
                raise WorkspaceError(f"cannot bring {path}: a link in the checkout leads its folder elsewhere")
            target.parent.mkdir(parents=True, exist_ok=True)
            if path in self._copied:
                disk.copy(root / path, target, relink)
            else:
                self._link(root / path, target, checkout, depth=2 if target.name == "node_modules" else 0)

    def _link(self, original: Path, target: Path, checkout: Path, depth: int) -> None:
        """Link to the original, but where it leads back into the project's own code, lead to the checkout's."""
        if own := self._project_code(original):
            target.symlink_to(checkout / own)
        elif self._leads_to_project(original, depth):
            target.mkdir()
            for entry in original.iterdir():
                self._link(entry, target / entry.name, checkout, depth - 1)
        else:
            target.symlink_to(original)

    def _leads_to_project(self, folder: Path, depth: int) -> bool:
        if depth <= 0 or not folder.is_dir():
            return False
        # npm puts a workspace's link at the top, in a `@scope` folder, or in `.bin`.
        return any(
            self._project_code(entry) or (entry.name[0] in "@." and self._leads_to_project(entry, depth - 1))
            for entry in folder.iterdir()
        )

    def _project_code(self, path: Path) -> Path | None:
        real = path.resolve()
        root = self._source.root
        if real == path or not real.is_relative_to(root) or any(real.is_relative_to(root / p) for p in self.linked):
            return None
        return real.relative_to(root)

    def left_out(self) -> str | None:
        """A note on the ignored folders that the checkout lacks."""
        brought = {*self._copied, *self.linked}
        missing = [
            f"{path}/"
            for path in self._source.ignored_folders
            if path.rpartition("/")[2] not in UNMISSED and not brought & {path, *disk.ancestors(path)}
        ]
        if not missing:
            return None
        named = ", ".join(missing[:_MOST_NAMED])
        if len(missing) > _MOST_NAMED:
            named += f" and {len(missing) - _MOST_NAMED} more"
        return (
            f"isolated checkouts leave out these ignored folders: {named}. To bring one, list it in `copy` or "
            "`link`, or build it with `setup`, under [workspace] in .retinue/config.toml"
        )

    def _matching(self, patterns: Sequence[str], tree: str) -> list[str]:
        root = self._source.root
        found = (path for pattern in patterns for path in sorted(root.glob(pattern.rstrip("/"))))
        # A project must not be able to name, through a link of its own, a file that is outside it.
        inside = (path for path in found if path.parent.resolve().is_relative_to(root) and path.name != ".git")
        paths = (str(path.relative_to(root)) for path in inside)
        return list(dict.fromkeys(part for path in paths for part in self._ignored_parts(path, tree)))

    def _ignored_parts(self, path: str, tree: str) -> list[str]:
        """The parts of `path` that a checkout lacks.

        A folder with a tracked file, such as `.gitkeep`, is in the checkout already, but without the rest.
        """
        source = self._source
        if not ((source.root / path).is_dir() and source.resolve(f"{tree}:{path}")):
            return [path]
        git = source.git.using(GIT_INDEX_FILE=source.git_dir / "index", GIT_LITERAL_PATHSPECS="1")
        ignored = git.fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory", "--", path)
        return [each.rstrip("/") for each in ignored]


class Relinker:
    """Where the copy of a link should point: an absolute link into the source goes to the same place in the copy."""

    def __init__(self, source: Path, copy: Path) -> None:
        self._source = source
        self._copy = copy

    def __call__(self, link: Path) -> str:
        target = os.readlink(link)
        reached = Path(os.path.normpath(link.parent / target))
        if not reached.is_relative_to(self._source):
            return str(reached)
        return str(self._copy / reached.relative_to(self._source)) if os.path.isabs(target) else target
