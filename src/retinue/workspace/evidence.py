"""Which files changed while a shell had the run of a folder. It shows what was seen, and confines nothing."""

import marshal
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

from retinue.workspace import disk
from retinue.workspace.git import Git, nul_separated
from retinue.workspace.repository import Repository


class Watch:
    """Compares snapshots of the user's tree. Their objects stay in `folder`, so the repository is not written."""

    def __init__(self, root: Path, env: Mapping[str, str], state: Path, folder: Path) -> None:
        self._repository = partial(Repository, root, env, state, objects=folder / "objects")
        self._folder = folder

    @property
    def is_open(self) -> bool:
        return (self._folder / "before").exists()

    def open(self) -> None:
        with closing(self._repository()) as source:
            (self._folder / "before").write_text(f"{source.snapshot()} {source.head() or ''}")

    def close(self) -> list[str]:
        try:
            with closing(self._repository()) as source:
                tree, _, head = (self._folder / "before").read_text().partition(" ")
                changes = source.changes(tree, source.snapshot())
                if head and (moved_to := source.head() or head) != head:
                    changes += source.changes(head, moved_to)
                return [change.path for change in changes]
        finally:
            disk.remove(self._folder)


def note_files(copy: Path, record: Path) -> None:
    record.write_bytes(marshal.dumps(disk.scan(copy)))
    disk.outlast_timestamps(record)


def files_changed_since(copy: Path, record: Path, source: Git) -> list[str]:
    """For a scratch copy, whose own Git settings the child controls. `source` says what is ignored, if it can."""
    differences = marshal.loads(record.read_bytes()).items() ^ disk.scan(copy).items()
    paths = {path for path, signed in differences if len(signed) > 1 and ".git" not in path.split("/")}
    return list(paths - {*source.fields("check-ignore", "-z", "--stdin", stdin=nul_separated(paths), ok=(0, 1, 128))})
