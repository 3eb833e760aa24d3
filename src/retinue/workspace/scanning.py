"""Finding what in a working tree Git could not bring back: uncommitted files, and small ignored ones."""

import hashlib
import os
from collections.abc import Collection, Iterator
from functools import cache, partial
from pathlib import Path

from msgspec import Struct

from retinue.generated import is_generated_file, is_generated_folder
from retinue.workspace import disk
from retinue.workspace.git import Git
from retinue.workspace.repository import SUBMODULE, Repository

MAX_IGNORED_FILE_BYTES = 2**20
# An ignored folder with more entries than this holds data or build output, whatever its name.
MAX_IGNORED_FOLDER_ENTRIES = 200
MAX_IGNORED_FILES = 2000
_STATUS = """
    status --porcelain=v2 -z --branch --no-ahead-behind -uall --no-renames --ignore-submodules=all --ignored=matching
"""
# How many fields come before the path, for a changed entry and for one in conflict.
_FIELDS = {"1": 8, "u": 10}


class Scan(Struct):
    """A working tree at one moment. Each file that it does not list is as its repository's HEAD has it."""

    # By repository: "" for the project's own, and "path/" for each that is inside it.
    heads: dict[str, str | None] = {}
    # None is a file that is not there.
    files: dict[str, disk.Signature | None] = {}
    ignored: list[str] = []
    # Files and folders that are too large, or generated.
    skipped: list[str] = []
    # The blobs that are staged, where the file itself holds something else.
    staged: dict[str, str] = {}

    def repository_of(self, path: str) -> str:
        return next((f"{folder}/" for folder in disk.ancestors(path) if f"{folder}/" in self.heads), "")


def scan_tree(source: Repository) -> Scan:
    """The caller holds the journal's lock."""
    scan = Scan()
    git, overlooked = _with_own_index(source)
    _add_repository(scan, source, "", git, overlooked)
    return scan


def git_of(source: Repository, prefix: str) -> Git:
    """Git for one of the repositories of a scan."""
    if not prefix:
        return source.git
    return Git.at(source.root / prefix, source.git.env).using(GIT_DIR=source.root / prefix / ".git")


def is_within(path: str, folders: Collection[str]) -> bool:
    return path in folders or any(folder in folders for folder in disk.ancestors(path))


def _with_own_index(source: Repository) -> tuple[Git, list[str]]:
    """Git with a copy of the user's index that it may refresh, and the paths that `git status` would not show.

    Both are kept while the user's index stays the same.
    """
    name = hashlib.sha256(repr(source.index_signature()).encode()).hexdigest()[:16]
    index, listing = source.store.path / f"index-{name}", source.store.path / f"index-{name}.overlooked"
    git = source.git.using(GIT_INDEX_FILE=index, GIT_OPTIONAL_LOCKS="1")
    if not listing.exists():
        for stale in source.store.path.glob("index-*"):
            stale.unlink()
        source.copy_index(index)
        disk.write_whole(listing, os.fsencode("\0".join(_overlooked(source, git))))
    return git, [path for path in os.fsdecode(listing.read_bytes()).split("\0") if path]


def _overlooked(source: Repository, git: Git) -> list[str]:
    """Submodules, files that Git is told to assume unchanged or to skip, and files that a filter may hide part of."""
    entries = git.fields("ls-files", "-z", "-v", "--stage")
    paths = [entry.partition("\t")[2] for entry in entries if entry[0] != "H" or entry.startswith(SUBMODULE, 2)]
    filters = {name.split(".")[1] for name, _ in source.settings if name.startswith("filter.")} - {"lfs"}
    if filters:
        paths += git.fields("ls-files", "-z", "--", *(f":(attr:filter={name})" for name in filters))
    return [path for path in paths if os.path.lexists(source.root / path)]


def _add_repository(scan: Scan, source: Repository, prefix: str, git: Git, overlooked: list[str]) -> None:
    tracked, untracked, ignored = [prefix + path for path in overlooked], list[str](), list[str]()
    for entry in git.fields(*_STATUS.split()):
        if entry.startswith("# branch.oid "):
            scan.heads[prefix] = None if entry.endswith("(initial)") else entry.rpartition(" ")[2]
        elif entry[0] in _FIELDS:
            *fields, path = entry.split(" ", _FIELDS[entry[0]])
            tracked.append(prefix + path)
            if entry[0] == "1" and fields[1][0] in "AM" and fields[1][1] in "MD":
                scan.staged[prefix + path] = fields[7]
        elif entry[0] in "?!" and not source.is_ours(path := prefix + entry[2:].removesuffix("/")):
            (untracked if entry[0] == "?" else ignored).append(path)
    for path in tracked + _without_generated(scan, source.root, untracked):
        _add_path(scan, source, path)
    for path in ignored:
        _add_ignored(scan, source, path)


def _add_path(scan: Scan, source: Repository, path: str) -> None:
    signature = disk.file_signature(source.root, path)
    if signature or not os.path.lexists(f"{source.root}/{path}/.git"):
        scan.files[path] = signature
    elif f"{path}/" not in scan.heads:
        git = git_of(source, f"{path}/")
        if git.attempt("rev-parse").returncode:
            scan.skipped.append(path)
            return
        entries = git.fields("ls-files", "-z", "--stage")
        submodules = [entry.partition("\t")[2] for entry in entries if entry.startswith(SUBMODULE)]
        _add_repository(scan, source, f"{path}/", git, submodules)


def _without_generated(scan: Scan, root: Path, untracked: list[str]) -> list[str]:
    """Leaves out installed packages and caches that nobody has told Git to ignore."""
    is_generated = cache(partial(is_generated_folder, is_ignored=False))
    kept, skipped = [], set()
    for path in untracked:
        above = reversed(list(disk.ancestors(path)))
        if folder := next((folder for folder in above if is_generated(f"{root}/{folder}")), None):
            skipped.add(folder)
        else:
            kept.append(path)
    scan.skipped += skipped
    return kept


def _add_ignored(scan: Scan, source: Repository, top: str) -> None:
    found = []
    for count, (path, is_wanted) in enumerate(_walk_ignored(source, top)):
        if count >= MAX_IGNORED_FOLDER_ENTRIES:
            scan.skipped.append(top)
            return
        found.append((path, is_wanted))
    for path, is_wanted in found:
        if is_wanted and len(scan.ignored) < MAX_IGNORED_FILES:
            scan.files[path] = disk.file_signature(source.root, path)
            scan.ignored.append(path)
        else:
            scan.skipped.append(path)


def _walk_ignored(source: Repository, path: str) -> Iterator[tuple[str, bool]]:
    """Each file, or folder that is not entered, and whether it should be recorded."""
    full = f"{source.root}/{path}"
    if not os.path.isdir(full) or os.path.islink(full):
        status = disk.status_of(full)
        yield path, status is not None and status.st_size <= MAX_IGNORED_FILE_BYTES and not is_generated_file(path)
    elif is_generated_folder(full, is_ignored=True) or path.endswith("/.git") or source.is_ours(path):
        yield path, False
    else:
        try:
            names = os.listdir(full)
        except OSError:
            names = []
            yield path, False
        for name in names:
            yield from _walk_ignored(source, f"{path}/{name}")
