"""Turning a change between two trees into files in the working tree: the checks, and the staging."""

import os
import re
import stat
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from retinue.errors import WorkspaceError
from retinue.workspace import disk
from retinue.workspace.git import Git, nul_separated
from retinue.workspace.journal import Entry, Journal, Moved, Step, identity
from retinue.workspace.repository import ABSENT, LINK, SUBMODULE, Change, Repository


def apply(
    source: Repository,
    journal: Journal,
    changes: Sequence[Change],
    refs: dict[str, str | None],
    keep_as: str | None = None,
    restore_from: Sequence[str] = (),
    private: Collection[str] = (),
) -> None:
    """Make the changes, all or none, under the journal's lock. Raises `Moved` if a file is not as they expect.

    `refs` are set as part of it. A file that comes back takes its permissions from those displaced by `restore_from`.
    A new file that is `private` is for its owner alone.
    """
    if operation := source.operation_under_way():
        raise WorkspaceError(f"a {operation} is under way in {source.root}; finish or abort it")
    changes = sorted(changes, key=lambda change: change.new_mode != ABSENT)
    deleted = {change.path for change in changes if change.new_mode == ABSENT}
    new_folders = {folder for change in changes for folder in _check_place(source, change, deleted)}
    # Taken before the files are hashed, so that an edit in between cannot go unseen.
    before = [identity(source.root / change.path) if change.old_mode != ABSENT else None for change in changes]
    journal.begin()
    try:
        disk.outlast_timestamps(journal.folder / ".gitignore")
        with source.indexed() as git:
            normalized = _check_content(git, [change for change in changes if change.old_mode != ABSENT])
        _check_filters(source, [change for change in changes if change.old_mode not in (ABSENT, LINK)])
        moved_from = {change.old_id: source.root / change.path for change in changes if change.new_mode == ABSENT}
        with source.indexed() as git:
            normalized_now = _stage(git, [change for change in changes if change.new_mode != ABSENT], journal.folder)
        steps = []
        for number, (change, old) in enumerate(zip(changes, before, strict=True)):
            staged = journal.folder / f"new/{number}"
            if change.new_mode != ABSENT:
                (journal.folder / "staged" / change.path).rename(staged)
                earlier = [journal.displaced(name) / change.path for name in restore_from]
                earlier += filter(None, [moved_from.get(change.new_id)])
                if model := source.root / change.path if old else next(filter(Path.is_file, earlier), None):
                    _style_like(model, staged, change, change.path in normalized_now & normalized if old else None)
                if change.path in private and not old and change.new_mode != LINK:
                    staged.chmod(stat.S_IMODE(staged.stat().st_mode) & 0o700)
            steps.append(Step(change.path, old, identity(staged), change.new_id))
        journal.commit(Entry(steps, sorted(new_folders), refs, keep_as))
    except FileNotFoundError as error:
        raise Moved(error.filename) from None
    finally:
        journal.abandon()


def _check_place(source: Repository, change: Change, deleted: set[str]) -> list[str]:
    """Refuse a path that must not be written. Returns the folders that it needs and that do not exist."""
    if SUBMODULE in (change.old_mode, change.new_mode):
        raise WorkspaceError(f"it changes the submodule {change.path}")
    missing: list[str] = []
    for folder in reversed(list(disk.ancestors(change.path))):
        status = None if missing else disk.status_of(source.root / folder)
        if status is None or folder in deleted:
            missing.append(folder)
        elif stat.S_ISLNK(status.st_mode):
            raise Moved(f"{folder} (a symbolic link)")
        elif not stat.S_ISDIR(status.st_mode):
            raise Moved(folder)
        elif os.path.lexists(source.root / folder / ".git"):
            raise WorkspaceError(f"{change.path} is inside {folder}, which is a Git repository of its own")
    if missing and _is_outside_sparse_checkout(source, missing[0]):
        raise WorkspaceError(f"{change.path} is outside the sparse checkout; add its folder with `git sparse-checkout`")
    if change.old_mode == ABSENT and not missing and (status := disk.status_of(source.root / change.path)):
        # On a filesystem that ignores case, the file in the way may be the one that is being renamed.
        renamed = any(path.lower() == change.path.lower() for path in deleted)
        if not stat.S_ISDIR(status.st_mode) and not renamed:
            raise Moved(change.path)
    return missing


def _is_outside_sparse_checkout(source: Repository, absent_folder: str) -> bool:
    sparse = dict(source.settings).get("core.sparsecheckout") == "true"
    return sparse and source.resolve(f"HEAD:{absent_folder}") is not None


def _check_content(git: Git, changes: list[Change]) -> set[str]:
    """Hash the files that will be replaced. Returns those whose line endings Git stores as LF."""
    if not changes:
        return set()
    git.raw(
        "update-index", "-z", "--index-info", stdin=nul_separated(f"{c.old_mode} {c.old_id}\t{c.path}" for c in changes)
    )
    if differing := git.line("update-index", "--refresh", ok=(0, 1)):
        raise Moved(differing.partition(": needs update")[0])
    return _stored_as_lf(git)


def _check_filters(source: Repository, changes: list[Change]) -> None:
    """A clean filter may leave something out, such as a notebook's output. Replacing that file would lose it."""
    if not (changes and any(name.startswith("filter.") for name, _ in source.settings)):
        return
    git, filters = source.git, source.filters_of(change.path for change in changes)
    for change, name in zip(changes, filters, strict=True):
        if name not in ("unspecified", "unset"):
            content = (source.root / change.path).read_bytes().replace(b"\r\n", b"\n")
            forms = (
                git.raw("cat-file", *how, change.old_id) for how in (["blob"], ["--filters", f"--path={change.path}"])
            )
            if all(form.replace(b"\r\n", b"\n") != content for form in forms):
                raise WorkspaceError(
                    f'{change.path} holds something that its filter "{name}" keeps out of Git; save or clear that'
                )


def _stage(git: Git, changes: list[Change], folder: Path) -> set[str]:
    if not changes:
        return set()
    git.raw(
        "update-index", "-z", "--index-info", stdin=nul_separated(f"{c.new_mode} {c.new_id}\t{c.path}" for c in changes)
    )
    git.raw("checkout-index", "--all", f"--prefix={folder}/staged/")
    return _stored_as_lf(git)


def _stored_as_lf(git: Git) -> set[str]:
    return {entry.partition("\t")[2] for entry in git.fields("ls-files", "-z", "--eol") if entry.startswith("i/lf")}


def _style_like(model: Path, staged: Path, change: Change, normalized: bool | None) -> None:
    """Give a staged file the permissions, owner and line endings of the one whose place it takes."""
    if change.new_mode == LINK or model.is_symlink():
        return
    status = model.stat()
    # Where Git stores both versions with LF, it would otherwise choose the endings by its settings.
    if normalized or (normalized is None and _differ_in_endings_only(model, staged)):
        content, example = staged.read_bytes(), model.read_bytes()
        if b"\0" not in content and (b"\r\n" in content or b"\r\n" in example):
            staged.write_bytes(_with_endings_of(example, content))
    mode = stat.S_IMODE(status.st_mode)
    if change.old_mode not in (change.new_mode, ABSENT):
        mode = mode | (mode & 0o444) >> 2 if change.new_mode == "100755" else mode & ~0o111
    with suppress(PermissionError):
        os.chown(staged, status.st_uid, status.st_gid)
    staged.chmod(mode)


def _differ_in_endings_only(first: Path, second: Path) -> bool:
    return first.read_bytes().replace(b"\r\n", b"\n") == second.read_bytes().replace(b"\r\n", b"\n")


def _with_endings_of(example: bytes, content: bytes) -> bytes:
    """Each line gets the ending that it had, and a new line gets the usual one."""
    endings: defaultdict[bytes, deque[bytes]] = defaultdict(deque)
    *pieces, _ = re.split(rb"(\r?\n)", example)
    for line, ending in zip(pieces[::2], pieces[1::2], strict=True):
        endings[line].append(ending)
    usual = b"\r\n" if 2 * example.count(b"\r\n") > example.count(b"\n") else b"\n"
    *lines, last = re.split(rb"\r?\n", content)
    return b"".join(line + (endings[line].popleft() if endings[line] else usual) for line in lines) + last
