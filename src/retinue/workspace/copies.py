"""The content behind a scan: copies of its uncommitted files, and Git's own versions of the rest."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from retinue.workspace import disk
from retinue.workspace.git import nul_separated
from retinue.workspace.nested import Repositories
from retinue.workspace.repository import SUBMODULE, Repository
from retinue.workspace.scanning import Scan

# With more paths than this, it is cheaper to list a whole commit.
_MOST_PATH_ARGUMENTS = 200


def copy_of(source: Repository, path: str, signature: disk.Signature) -> Path:
    return source.store.copies / _name(path, signature)


def keep(source: Repository, scan: Scan, run_id: str) -> None:
    """Copy the files of a scan, unless an earlier scan has. The caller holds the journal's lock."""
    folder = source.store.copies
    folder.mkdir(mode=0o700, exist_ok=True)
    wanted = {_name(path, signature): path for path, signature in scan.files.items() if signature}
    (source.store.scans / run_id).write_text(" ".join(wanted))
    present = set(os.listdir(folder))
    if missing := wanted.keys() - present:
        disk.outlast_timestamps(folder)  # so that a later change cannot have the signature that was copied
    for name in missing:
        with suppress(PermissionError):  # such as a file that a container made
            disk.copy_whole(source.root / wanted[name], folder / name)
    if unwanted := present - wanted.keys():
        for other in source.store.scans.iterdir():
            with suppress(FileNotFoundError):
                unwanted -= set(other.read_text().split())
    for name in unwanted:
        (folder / name).unlink()


def release(source: Repository, run_id: str) -> None:
    (source.store.scans / run_id).unlink(missing_ok=True)


def check_out_committed(repositories: Repositories, scan: Scan, paths: Iterable[str], folder: Path) -> set[str]:
    """Write these files into `folder` as they were committed at the time of the scan, if they were.

    Gives the Git folders whose commits can no longer be had.
    """
    lost = set()
    by_repository: defaultdict[str, list[str]] = defaultdict(list)
    for path in paths:
        prefix = scan.repository_of(path)
        by_repository[prefix].append(path.removeprefix(prefix))
    for prefix, own_paths in by_repository.items():
        head = scan.heads.get(prefix)
        source = repositories[prefix]
        if head is None:
            continue
        if not (source.is_under_git or source.has(head)):
            lost.add(f"{prefix}.git")
            continue
        tree = source.root if source.root.is_dir() else folder
        with source.indexed(source.git.using(cwd=tree, GIT_WORK_TREE=tree, GIT_LITERAL_PATHSPECS="1")) as git:
            limit = own_paths if len(own_paths) <= _MOST_PATH_ARGUMENTS else []
            wanted = set(own_paths)
            entries = [
                entry
                for entry in git.fields("ls-tree", "-r", "-z", head, "--", *limit)
                if entry.partition("\t")[2] in wanted and not entry.startswith(SUBMODULE)
            ]
            if entries:
                git.raw("update-index", "-z", "--index-info", stdin=nul_separated(entries))
                git.raw("checkout-index", "--all", f"--prefix={folder}/{prefix}")
    return lost


def _name(path: str, signature: disk.Signature) -> str:
    return hashlib.sha256(ascii((path, signature)).encode()).hexdigest()[:32]
