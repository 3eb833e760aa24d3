"""Telling destruction from editing: work that a task wiped, and commits, branches and stashes that it dropped."""

import io
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from retinue.workspace import disk
from retinue.workspace.change_folder import ChangeFolder
from retinue.workspace.git import nul_separated
from retinue.workspace.repository import Repository
from retinue.workspace.snapshots import ref_of

_STASH = "refs/stash"
_WORD = re.compile(rb"[A-Za-z0-9]+|[\x80-\xff]{1,3}")
_MOST_CREATED = 200
# Larger files are not compared line by line, and count as wiped only if they are gone.
_MAX_COMPARED_BYTES = 4 * 2**20
# The share of a change's words that must still be there, for it to have been edited and not wiped.
_SURVIVING_SHARE = 0.5


class Dropped(Struct, frozen=True):
    kind: Literal["branch", "tag", "stash", "commits"]
    # The branch or the tag.
    name: str
    commit: str


def read_refs(source: Repository, head: str | None) -> dict[str, str]:
    """The user's branches and tags, their HEAD, and each of their stashes."""
    if not source.is_under_git:
        return {}
    refs = source.refs("refs/heads", "refs/tags", _STASH)
    if refs.pop(_STASH, None):
        stashes = source.git.line("rev-list", "--walk-reflogs", _STASH).split()
        refs |= {f"{_STASH}/{commit}": commit for commit in stashes}
    return refs | ({"HEAD": head} if head else {})


def dropped_refs(source: Repository, run_id: str, old: Mapping[str, str], new: Mapping[str, str]) -> list[Dropped]:
    """What was there and no longer is. Each is pinned in the snapshot store, where the user's `git gc` cannot reach."""
    dropped: list[Dropped] = []
    for ref, commit in old.items():
        kind, _, name = ref.removeprefix("refs/").partition("/")
        if new.get(ref) == commit or (ref == "HEAD" and any(each.commit == commit for each in dropped)):
            continue
        if ref.startswith(_STASH):
            dropped.append(Dropped("stash", "", commit))
        elif ref not in new and ref != "HEAD":
            dropped.append(Dropped("tag" if kind == "tags" else "branch", name, commit))
        elif source.git.line("rev-list", "-1", commit, "--not", "--branches", "--tags", "--remotes", *_head(new)):
            dropped.append(Dropped("commits", name or ref, commit))
    if dropped:
        source.pin({dropped_ref(run_id, each): each.commit for each in dropped})
    return dropped


def _head(refs: Mapping[str, str]) -> list[str]:
    return [refs["HEAD"]] if "HEAD" in refs else []


def dropped_ref(run_id: str, dropped: Dropped) -> str:
    return ref_of(run_id, f"dropped/{dropped.commit[:12]}")


def wiped_files(
    source: Repository, change: ChangeFolder, paths: Sequence[str], created: Sequence[str], commit: str | None
) -> list[str]:
    """Of these files, those whose difference from `commit` the task deleted, reverted or wrote over."""
    present = [path for path in paths if disk.is_file_in(change.before, path)]
    committed = _blobs(source, [f"{commit}:{path}" for path in present]) if commit else [None] * len(present)
    suspects = [
        path
        for path, base in zip(present, committed, strict=True)
        if is_wiped(base, _content(change.before, path) or b"", _content(change.after, path))
    ]
    moved_to = [_content(change.after, path) for path in created[:_MOST_CREATED]] if suspects else []
    return [path for path in suspects if not _was_moved(_content(change.before, path) or b"", moved_to)]


def _was_moved(content: bytes, new_files: Sequence[bytes | None]) -> bool:
    return any(not is_wiped(None, content, new) for new in new_files)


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
        missing, start = os.fsencode(f"{name} missing\n"), stream.tell()
        if stream.read(len(missing)) == missing:
            blobs.append(None)
            continue
        stream.seek(start)
        size = int(stream.readline().split()[2])
        blobs.append(stream.read(size + 1)[:-1][:_MAX_COMPARED_BYTES])
    return blobs
