"""Putting content into a file in one step, so that neither a crash nor a full disk leaves part of it."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

_DRAFT = ".retinue-draft-"


def draft_folders(run_folder: Path, root: Path) -> list[Path]:
    """Where a file's new content may be written first, best choice first.

    A crash must leave no draft in the tree. But a rename cannot cross filesystems, so there is a second choice.
    """
    return [run_folder, root / ".git"]


def remove_drafts(run_folder: Path, root: Path) -> None:
    """Remove the drafts that a crash left."""
    for folder in draft_folders(run_folder, root):
        for draft in folder.glob(f"{_DRAFT}{run_folder.name}-*"):
            draft.unlink(missing_ok=True)


def create_file(path: Path, data: bytes, folders: Sequence[Path]) -> None:
    """Make a new file. Raises `FileExistsError` if someone else has just made it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        _create_unnamed(path, data)
        return
    except FileExistsError:
        raise
    except (OSError, AttributeError):  # this system or this filesystem has no unnamed files
        pass
    for folder in folders:
        with suppress(OSError), _draft(folder, folders, data, 0o666) as draft:
            os.link(draft, path)
            return
    with _draft(path.parent, folders, data, 0o666) as draft:
        if os.path.lexists(path):
            raise FileExistsError(path)
        draft.rename(path)


def _create_unnamed(path: Path, data: bytes) -> None:
    """Make a file in its own folder, where it gets that folder's group and access lists, and name it once whole."""
    with open(os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb") as file:
        file.write(data)
        file.flush()
        # With a `src_dir_fd`, Python calls `linkat`, which can follow this link.
        os.link(f"/proc/self/fd/{file.fileno()}", path, src_dir_fd=file.fileno(), follow_symlinks=True)


def replace_file(path: Path, data: bytes, folders: Sequence[Path]) -> None:
    """Replace a file's content. It keeps its permissions and owner."""
    for folder in folders:
        with suppress(OSError):
            _replace_from(folder, folders, path, data)
            return
    _replace_from(path.parent, folders, path, data)


def _replace_from(folder: Path, folders: Sequence[Path], path: Path, data: bytes) -> None:
    before = path.stat()
    with _draft(folder, folders, data, 0o600) as draft:
        with suppress(PermissionError):
            os.chown(draft, -1, before.st_gid)  # a member of the group may do this much
            os.chown(draft, before.st_uid, -1)
        shutil.copystat(path, draft)
        os.utime(draft)
        draft.replace(path)


@contextmanager
def _draft(folder: Path, folders: Sequence[Path], data: bytes, mode: int) -> Iterator[Path]:
    """A temporary file that holds `data`. It is named after its run's folder, which comes first in `folders`."""
    draft = folder / f"{_DRAFT}{folders[0].name}-{os.urandom(4).hex()}"
    draft.touch(mode, exist_ok=False)
    try:
        draft.write_bytes(data)
        yield draft
    finally:
        draft.unlink(missing_ok=True)
