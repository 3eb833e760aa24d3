"""What a recording has seen so far. It is saved at each step, so that another process can finish it after a crash."""

import json
from pathlib import Path

import msgspec
from msgspec import Struct

from retinue.workspace import disk
from retinue.workspace.authorship import Period
from retinue.workspace.dropped import Dropped, Refs
from retinue.workspace.scanning import Scan


class Log(Struct):
    # The task's report does not have all of this yet.
    is_open: bool = False
    # The files that the task has changed, which are in its `ChangeFolder`.
    touched: set[str] = set()
    ignored: set[str] = set()
    # Those that were replaced by a command or a whole `write`, and those of them that may have been uncommitted.
    replaced: set[str] = set()
    at_risk: set[str] = set()
    # Those that a command deleted by name.
    removed_by_name: set[str] = set()
    # Those in which someone else's edit overlapped the task's, and those from which they took the task's edit out.
    interleaved: set[str] = set()
    taken_out: set[str] = set()
    # Those that changed while another task's command ran too, and those of them that this task then changed back.
    contested: set[str] = set()
    changed_back: set[str] = set()
    # Uncommitted files that were committed while it had a shell.
    committed: set[str] = set()
    # What the task deleted that was not recorded.
    unrecorded: set[str] = set()
    dropped: list[Dropped] = []
    own_stashes: set[str] = set()
    staged: dict[str, str] = {}
    first_head: str | None = None
    last_head: str | None = None
    moved_head: bool = False
    last_change: float = 0
    # The file that a tool is writing now.
    writing: str | None = None
    # While commands may run: the latest scan with its refs and its time, and the commands since then.
    scan: Scan | None = None
    refs: dict[str, Refs] = {}
    scanned_at: int = 0
    commands: list[Period] = []

    # The standard library's JSON, because a path need not be valid Unicode.
    @classmethod
    def read(cls, path: Path) -> "Log":
        return msgspec.convert(json.loads(path.read_text()), cls)

    def write(self, path: Path) -> None:
        disk.write_whole(path, json.dumps(msgspec.to_builtins(self)).encode())
