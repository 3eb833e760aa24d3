"""Recording what a task changes in the user's own tree, so that it can be shown and undone like isolated work.

A file tool names its file, which is copied before and after. A command could change anything, so the tree is scanned
before the first and after the last. The user works there too, and a change counts as theirs if the file's ctime says
that no command was running. Each step is saved, so that another process can finish the record after a crash.
"""

import json
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from retinue.errors import WorkspaceError
from retinue.generated import CACHE_FOLDERS, is_generated_file
from retinue.workspace import copies, damage, disk
from retinue.workspace.change_folder import ChangeFolder, is_same, recording_folder
from retinue.workspace.damage import Dropped
from retinue.workspace.git import Git
from retinue.workspace.journal import Identity, Journal, identity
from retinue.workspace.repository import SUBMODULE, Repository
from retinue.workspace.scanning import Scan, git_of, is_within, scan_tree


class Period(Struct):
    """A time in which a command ran, in nanoseconds by the clock of the tree's filesystem."""

    start: int
    end: int | None = None


class Log(Struct):
    """What a recording has seen so far."""

    # The task's report does not have all of this yet.
    is_open: bool = False
    # The files that the task has changed, which are in its `ChangeFolder`.
    touched: set[str] = set()
    ignored: set[str] = set()
    # Those that were replaced by a command or a whole `write`, and those of them that may have been uncommitted.
    replaced: set[str] = set()
    at_risk: set[str] = set()
    # Those in which someone else's edit overlapped the task's.
    interleaved: set[str] = set()
    # Those that only a check made, and uncommitted files that were committed while it had a shell.
    residue: set[str] = set()
    committed: set[str] = set()
    # What the task deleted that was not recorded.
    unrecorded: set[str] = set()
    dropped: list[Dropped] = []
    staged: dict[str, str] = {}
    first_head: str | None = None
    last_head: str | None = None
    last_change: float = 0
    # The file that a tool is writing now.
    writing: str | None = None
    # While commands may run: the latest scan with its refs and its time, and the commands since then.
    scan: Scan | None = None
    refs: dict[str, str] = {}
    scanned_at: int = 0
    commands: list[Period] = []


class Recording:
    def __init__(self, root: Path, env: Mapping[str, str], state: Path, run_id: str) -> None:
        self.root = root
        self.run_id = run_id
        self.folder = recording_folder(state, run_id)
        self.change = ChangeFolder(self.folder, Git.at(state, env))
        self.log = Log()
        self._env = env
        self._state = state
        self._source: Repository | None = None
        self._lock = threading.Lock()

    def load(self) -> None:
        """Go on with what an earlier process, or an earlier run of the task, has recorded."""
        # The standard library's JSON, because a path need not be valid Unicode.
        with suppress(FileNotFoundError):
            self.log = msgspec.convert(json.loads((self.folder / "log.json").read_text()), Log)

    def start_over(self) -> None:
        """For a task that goes on after its changes were undone."""
        disk.remove(self.folder)

    def mark_reported(self) -> None:
        with self._step():
            self.log.is_open = False

    def close(self) -> None:
        if self._source:
            self._source.close()
            self._source = None

    @property
    def source(self) -> Repository:
        """The task may have deleted or broken the repository. The snapshot store then stands in for it."""
        if self._source and self._source.is_under_git and not (self._source.git_dir / "HEAD").exists():
            self.close()
        if self._source is None:
            try:
                self._source = Repository(self.root, self._env, self._state)
            except WorkspaceError:
                self._source = Repository(self.root, self._env, self._state, use_git=False)
        return self._source

    @property
    def is_command_running(self) -> bool:
        return bool(self.log.commands) and self.log.commands[-1].end is None

    def begin_write(self, path: str, *, is_whole: bool) -> None:
        with self._step():
            self._catch_up([path])
            self._begin_change(path, self.root / path, is_whole=is_whole, is_committed=False)
            self.log.writing = path

    def end_write(self) -> None:
        with self._step():
            self._end_write()

    def begin_command(self, *, rescan: bool) -> list[str]:
        """Gives the files that earlier commands were found to have changed. Without Git, it records nothing."""
        with self._step():
            if not self.source.is_under_git and self.log.scan is None:
                return []
            changed = self._scan() if rescan or self.log.scan is None else self._catch_up_on_listed()
            if not self.is_command_running:
                self.log.commands.append(Period(self._now()))
            return changed

    def end_command(self, *, rescan: bool, left_running: bool) -> list[str]:
        """Gives the files that it was found to have changed. What it `left_running` may go on changing them."""
        with self._step():
            if self.log.scan is None:
                return []
            changed = self._scan() if rescan else self._catch_up_on_listed()
            if left_running:
                return changed
            if rescan:
                self.log.commands = []
            elif self.is_command_running:
                self.log.commands[-1].end = self._now()
                disk.outlast_timestamps(self._clock())
            return changed

    def end_check(self) -> list[str]:
        """As `end_command`, for `verify`. What that makes is undone with the rest, but is none of the task's files."""
        earlier = set(self.log.touched)
        changed = self.end_command(rescan=True, left_running=False)
        with self._step():
            self.log.residue |= {path for path in changed if not disk.status_of(self.change.before / path)} - earlier
        return changed

    def close_commands(self) -> list[str]:
        """Record what its commands have done so far, before someone else's changes mix with that."""
        with self._step():
            return self._scan() if self.log.commands and not self.is_command_running else []

    def notice(self, paths: Iterable[str], *, by_command: bool) -> None:
        """Another task changed these files while a command of this one's ran. Of two commands, either may have."""
        with self._step():
            if self.log.scan is not None:
                self._catch_up(list(paths), is_theirs=not by_command)

    def finish(self, ended_at: int | None = None) -> list[str]:
        """Take the last look. After a crash, `ended_at` is when the task's processes ended, if that is known."""
        with self._step():
            self._end_write()
            if self.log.scan is None:
                return []
            if ended_at and self.is_command_running and ended_at >= self.log.commands[-1].start:
                self._catch_up_on_deleted()
                self.log.commands[-1].end = ended_at
            changed = self._scan(is_last=True) if self.log.commands else []
            self.log.scan = None
            copies.release(self.source, self.run_id)
            return changed

    def as_left(self, paths: Iterable[str]) -> dict[str, Identity | None] | None:
        """These files as they are now, if that is how the task left them."""
        found = {path: identity(self.root / path) for path in paths}
        return found if all(is_same(self.change.after / path, self._present(path)) for path in found) else None

    def changed_files(self) -> list[str]:
        return self.change.differing(self.log.touched)

    @contextmanager
    def _step(self) -> Iterator[None]:
        with self._lock:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.log.is_open = True
            yield
            disk.write_whole(self.folder / "log.json", json.dumps(msgspec.to_builtins(self.log)).encode())

    def _end_write(self) -> None:
        if (path := self.log.writing) is not None:
            self._end_change(path)
            self.log.writing = None
            self._list_as_it_is([path])

    def _begin_change(self, path: str, old: Path, *, is_whole: bool, is_committed: bool) -> None:
        log = self.log
        if path not in log.touched:
            self.change.begin(path, old)
            log.touched.add(path)
        elif not self.change.go_on(path, old):
            log.interleaved.add(path)
        if not is_whole:
            log.residue.discard(path)
        if is_whole:
            log.replaced.add(path)
        if is_whole and not is_committed:
            log.at_risk.add(path)

    def _end_change(self, path: str) -> None:
        self.change.end(path, self._present(path))
        self.log.last_change = time.time()

    def _present(self, path: str) -> Path:
        """A file as it is now. One below a link is another path's."""
        return self.root / path if disk.is_file_in(self.root, path) else self.folder / "nothing"

    def _scan(self, *, is_last: bool = False) -> list[str]:
        source, log = self.source, self.log
        with Journal(source).locked():  # never half of someone's landing
            scanned_at = self._now()
            scan = scan_tree(source) if source.is_under_git else Scan()
            refs = damage.read_refs(source, scan.heads.get(""))
            changed = self._compare(log.scan, scan, refs) if log.scan and log.commands else []
            if log.scan is None:
                log.first_head = log.first_head or scan.heads.get("")
            log.last_head = scan.heads.get("")
            log.commands = [Period(scanned_at)] if self.is_command_running and not is_last else []
            if is_last:
                return changed
            if log.scan:
                _carry_over(log.scan, scan, self.root)
            source.store.link_objects()
            copies.keep(source, scan, self.run_id)
            log.scan, log.refs, log.scanned_at = scan, refs, scanned_at
            return changed

    def _compare(self, old: Scan, new: Scan, refs: dict[str, str]) -> list[str]:
        log = self.log
        # Whatever was left out of the first scan would look new in the second, and `undo` would delete it.
        skipped = set(old.skipped)
        appeared = [path for path in new.files if path not in old.files and not is_within(path, skipped)]
        committed = set(self._moved_with_head(old, new))
        changed = self._record_commands([*old.files, *appeared, *committed])
        log.committed |= committed & old.files.keys()
        log.ignored |= {*old.ignored, *new.ignored} & log.touched
        log.unrecorded |= {path for path in self._deleted_unrecorded(old) if not is_generated_file(path)}
        log.staged |= {path: blob for path, blob in old.staged.items() if new.staged.get(path) != blob}
        log.dropped += damage.dropped_refs(self.source, self.run_id, log.refs, refs)
        return changed

    def _deleted_unrecorded(self, scan: Scan) -> Iterator[str]:
        nested = (f"{prefix}.git" for prefix in scan.heads if prefix)
        for path in *scan.skipped, *nested:
            if path.rpartition("/")[2] not in CACHE_FOLDERS and not disk.status_of(self.root / path):
                yield path

    def _moved_with_head(self, old: Scan, new: Scan) -> Iterator[str]:
        """Files that are committed in both scans, but differently."""
        for prefix, head in old.heads.items():
            if head == new.heads.get(prefix, "") or (prefix and prefix not in new.heads):
                continue
            git = git_of(self.source, prefix)
            empty = git.line("hash-object", "-t", "tree", "--stdin")
            ends = head or empty, new.heads.get(prefix) or empty
            fields = git.fields("diff-tree", "-r", "-z", "--no-renames", *ends)
            for info, path in zip(fields[::2], fields[1::2], strict=True):
                # One that is committed and absent, and that Git does not miss, is outside a sparse checkout.
                is_present = (
                    info.endswith("D") or prefix + path in new.files or disk.status_of(self.root / prefix / path)
                )
                if is_present and SUBMODULE not in info[1:14]:
                    yield prefix + path

    def _catch_up_on_listed(self) -> list[str]:
        """Uncommitted files are few, and what a careless command destroys. So they are looked at around each one."""
        assert self.log.scan
        return self._catch_up(list(self.log.scan.files))

    def _catch_up_on_deleted(self) -> None:
        assert self.log.scan
        self._catch_up([path for path in self.log.scan.files if not disk.file_signature(self.root, path)])

    def _catch_up(self, paths: list[str], *, is_theirs: bool = False) -> list[str]:
        """Record what commands have done to these files since the scan, which then lists them as they are now."""
        if (scan := self.log.scan) is None:
            return []
        skipped = set(scan.skipped)
        moved = [
            path
            for path in paths
            if (self._has_moved(scan, path) if path in scan.files else not is_within(path, skipped))
        ]
        changed = [] if is_theirs else self._record_commands(moved)
        self._list_as_it_is(moved)
        return changed

    def _has_moved(self, scan: Scan, path: str) -> bool:
        return scan.files[path] != disk.file_signature(self.root, path)

    def _list_as_it_is(self, paths: list[str]) -> None:
        if (scan := self.log.scan) is not None and paths:
            scan.files |= {path: disk.file_signature(self.root, path) for path in paths}
            with Journal(self.source).locked():
                copies.keep(self.source, scan, self.run_id)

    def _record_commands(self, paths: Iterable[str]) -> list[str]:
        """Of these files, record those that a command of the task's has changed since the scan."""
        scan = self.log.scan
        assert scan
        own = [path for path in set(paths) if self._may_be_own(scan, path)]
        own.sort(key=lambda path: (disk.is_file_in(self.root, path), path))  # a deletion may make room for a folder
        changed: list[str] = []
        if not own:
            return changed
        with tempfile.TemporaryDirectory(dir=self.source.open()) as committed:
            copies.check_out_committed(self.source, scan, [p for p in own if p not in scan.files], Path(committed))
            for path in own:
                old = Path(committed, path)
                if signature := scan.files.get(path):
                    old = copies.copy_of(self.source, path, signature)
                if signature and not disk.status_of(old):  # it could not be read
                    self.log.unrecorded.add(path)
                elif not is_same(old, self._present(path)):
                    self._begin_change(path, old, is_whole=True, is_committed=path not in scan.files)
                    self._end_change(path)
                    changed.append(path)
        return changed

    def _may_be_own(self, scan: Scan, path: str) -> bool:
        commands = self.log.commands
        if not commands or (path in scan.files and not self._has_moved(scan, path)):
            return False
        if not disk.is_file_in(self.root, path):
            # A deletion has no time. But one of a listed file would have been seen as its command ended.
            return self.is_command_running or path not in scan.files
        changed_at = (self.root / path).lstat().st_ctime_ns
        # A file in a folder that was moved keeps its old time.
        if changed_at < self.log.scanned_at:
            return True
        return any(each.start <= changed_at <= (each.end or changed_at) for each in commands)

    def _clock(self) -> Path:
        """A file whose timestamps come from the same clock as the tree's."""
        home = Journal(self.source).home
        return (home if home.exists() else self.folder) / "clock"

    def _now(self) -> int:
        clock = self._clock()
        clock.touch()
        return clock.stat().st_ctime_ns


def _carry_over(old: Scan, new: Scan, root: Path) -> None:
    """What is recorded stays recorded, even if it has since grown or come to be ignored."""
    for path in old.files.keys() - new.files.keys():
        if path in old.ignored or is_within(path, new.skipped):
            new.files[path] = disk.file_signature(root, path)
    new.skipped += (path for path in old.skipped if path not in new.skipped and disk.status_of(root / path))
