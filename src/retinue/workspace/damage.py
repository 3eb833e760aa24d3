"""Telling work that a task wiped from work that it edited."""

import io
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from retinue import credentials
from retinue.workspace import disk
from retinue.workspace.change_folder import ChangeFolder
from retinue.workspace.git import nul_separated
from retinue.workspace.repository import Repository

_WORD = re.compile(rb"[A-Za-z0-9]+|[\x80-\xff]{1,3}")
_MOST_CREATED = 200
# Larger files are not compared line by line, and count as wiped only if they are gone.
_MAX_COMPARED_BYTES = 4 * 2**20
# The share of a change's words that must still be there, for it to have been edited and not wiped.
_SURVIVING_SHARE = 0.5


def wiped_files(source: Repository, change: ChangeFolder, paths: Sequence[str], commit: str | None) -> list[str]:
    """Of these files, those whose difference from `commit` the task deleted, reverted or wrote over."""
    present = [path for path in paths if disk.is_file_in(change.before, path)]
    committed = _blobs(source, [f"{commit}:{path}" for path in present]) if commit else [None] * len(present)
    return [
        path
        for path, base in zip(present, committed, strict=True)
        if is_wiped(base, _content(change.before, path) or b"", _content(change.after, path))
        or (base is None and _lost_a_credential(change, path))
    ]


def _lost_a_credential(change: ChangeFolder, path: str) -> bool:
    if not credentials.is_credential_file(path):
        return False
    before = _start_as_text(change.before, path)
    after = _start_as_text(change.after, path)
    return any(each.value not in after for each in credentials.in_file(path, before))


def _start_as_text(folder: Path, path: str) -> str:
    return (_content(folder, path) or b"")[: credentials.MAX_FILE_BYTES].decode(errors="replace")


def moved_files(change: ChangeFolder, paths: Sequence[str], changed: Sequence[str]) -> set[str]:
    """Those of `paths` whose lines have left them, and are now mostly in one of the `changed` files that is new."""
    created = [path for path in changed if not disk.is_file_in(change.before, path)]
    new_files = [_lines(_content(change.after, path)) for path in created[:_MOST_CREATED]]
    if not new_files:
        return set()
    moved = set()
    for path in paths:
        gone = _lines(_content(change.before, path)) - _lines(_content(change.after, path))
        if any((gone & new).total() > _SURVIVING_SHARE * gone.total() for new in new_files):
            moved.add(path)
    return moved


def is_lost(source: Repository, committed: str, old: Path, new: Path) -> bool:
    """Whether a file was deleted, or its difference from the blob that `committed` names was wiped."""
    before = _content(old.parent, old.name)
    after = _content(new.parent, new.name)
    return before is not None and (after is None or is_wiped(_blobs(source, [committed])[0], before, after))


def wiped_staged(source: Repository, staged: Mapping[str, str], head: str | None) -> dict[str, bytes]:
    """Of these staged versions, those that are now neither in their file nor committed. Gives their content."""
    paths = list(staged)
    versions = _blobs(source, list(staged.values()))
    committed = _blobs(source, [f"{head}:{path}" for path in paths]) if head else [None] * len(paths)
    return {
        path: version
        for path, version, base in zip(paths, versions, committed, strict=True)
        if version is not None and is_wiped(base, version, _content(source.root, path))
    }


def is_wiped(committed: bytes | None, before: bytes, after: bytes | None) -> bool:
    """Whether what `before` had beyond `committed` is gone from `after`. None is a file that is not there."""
    if before in (after, committed):
        return False
    if after is not None and len(before) >= _MAX_COMPARED_BYTES:
        return not after
    base = _lines(committed)
    work = _words(_lines(before) - base)
    if not work:  # it only removed lines, or was an empty file
        return after == committed and _lines(before) != base
    surviving = work & _words(_lines(after) - base)
    return surviving.total() < _SURVIVING_SHARE * work.total()


def _lines(content: bytes | None) -> Counter[bytes]:
    return Counter(line.strip() for line in (content or b"").splitlines())


def _words(lines: Counter[bytes]) -> Counter[bytes]:
    return Counter(_WORD.findall(b"\n".join(lines.elements())))


def _content(folder: Path, path: str) -> bytes | None:
    if not disk.is_file_in(folder, path):
        return None
    if (folder / path).is_symlink():
        return bytes((folder / path).readlink())
    with (folder / path).open("rb") as file:
        return file.read(_MAX_COMPARED_BYTES)


def _blobs(source: Repository, names: Sequence[str]) -> list[bytes | None]:
    """The start of each blob that is named, or None where there is none."""
    if not names:
        return []
    stream = io.BytesIO(source.git.raw("cat-file", "-z", "--batch", stdin=nul_separated(names)))
    blobs: list[bytes | None] = []
    for name in names:
        missing = os.fsencode(f"{name} missing\n")
        start = stream.tell()
        if stream.read(len(missing)) == missing:
            blobs.append(None)
            continue
        stream.seek(start)
        size = int(stream.readline().split()[2])
        blobs.append(stream.read(size + 1)[:-1][:_MAX_COMPARED_BYTES])
    return blobs
