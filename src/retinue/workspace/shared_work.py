"""Turning a finished recording into work that can be shown and undone, and into words on what it destroyed."""

import shlex
from collections.abc import Iterable

from msgspec import Struct

from retinue.texts import listed, well_formed
from retinue.types import Work
from retinue.workspace import damage, disk
from retinue.workspace.damage import Dropped
from retinue.workspace.recording import Recording
from retinue.workspace.snapshots import ref_of

_MOST_DROPPED = 10


class Recorded(Struct, frozen=True):
    # None if it changed nothing.
    work: Work | None
    files: list[str]
    wiped: list[str]
    notes: list[str]


def conclude(recording: Recording, title: str) -> Recorded:
    files, log = recording.changed_files(), recording.log
    work = _commit(recording, files, title) if files else None
    if work is None and log.touched:  # an earlier run of the task may have left a change that this one took back
        recording.source.pin({ref_of(recording.run_id, "landed"): None})
    wiped = _wiped(recording, files)
    notes = [*_wiping_notes(recording, wiped), *_dropping_notes(recording)]
    named = {*files, *log.committed} - log.residue
    return Recorded(work, list(map(well_formed, named)), list(map(well_formed, wiped)), notes)


def _commit(recording: Recording, files: list[str], title: str) -> Work:
    source, change, log = recording.source, recording.change, recording.log
    trees = []
    for folder in change.before, change.after:
        folder.mkdir(exist_ok=True)
        trees.append(source.snapshot_of(files, folder))
    base = source.commit(trees[0], None, "Before")
    proposal = source.commit(trees[1], base, title)
    source.pin({ref_of(recording.run_id, "landed"): proposal})
    statuses = {path: disk.status_of(change.after / path) for path in files}
    private = [path for path, status in statuses.items() if status and not status.st_mode & 0o077]
    return Work(
        base=base,
        proposal=proposal,
        shared=True,
        landed=True,
        landed_at=log.last_change,
        moved_head=log.first_head != log.last_head,
        private=tuple(map(well_formed, private)),
        changed_ignored=tuple(well_formed(path) for path in files if path in log.ignored),
    )


def _wiped(recording: Recording, files: list[str]) -> list[str]:
    log = recording.log
    rewound = [each.commit for each in log.dropped if each.kind == "commits"]
    suspects = [path for path in files if path in (log.replaced if rewound else log.at_risk)]
    if not suspects:
        return []
    source = recording.source
    safe = log.first_head or source.head()
    if rewound and log.last_head:  # then only what both histories hold is still committed
        safe = source.git.line("merge-base", rewound[0], log.last_head, ok=(0, 1)) or None
    created = [path for path in files if not disk.is_file_in(recording.change.before, path)]
    return damage.wiped_files(source, recording.change, suspects, created, safe)


def _wiping_notes(recording: Recording, wiped: list[str]) -> Iterable[str]:
    log, change = recording.log, recording.change
    if wiped:
        yield (
            f"wiped work that is not committed, in {listed(wiped)}. `retinue undo {recording.run_id}` brings it "
            f"back, and there are copies in {change.before}"
        )
    if log.staged and (staged := damage.wiped_staged(recording.source, log.staged, log.last_head)):
        for path, content in staged.items():
            (recording.folder / "staged" / path).parent.mkdir(parents=True, exist_ok=True)
            (recording.folder / "staged" / path).write_bytes(content)
        yield f"wiped what was staged in {listed(list(staged))}. There are copies in {recording.folder / 'staged'}"
    if log.unrecorded:
        yield (
            f"deleted {listed(sorted(log.unrecorded))}, which `undo` cannot bring back: "
            "generated folders and large ignored files are not recorded"
        )
    if log.interleaved:
        yield (
            f"someone else changed the same lines of {listed(sorted(log.interleaved))} between its edits, so `undo` "
            f"takes back only the later ones. The files as they were at first are in {change.at_first}"
        )


def _dropping_notes(recording: Recording) -> Iterable[str]:
    dropped = list(dict.fromkeys(recording.log.dropped))
    if not dropped:
        return
    if not recording.source.is_under_git:
        yield "deleted the Git repository. Run `git init`, and then the commands for what it dropped"
    for each in dropped[:_MOST_DROPPED]:
        yield f"dropped {_described(each)}. To get that back: {_rescue(recording, each)}"
    if rest := dropped[_MOST_DROPPED:]:
        script = recording.folder / "rescue.sh"
        script.write_text("".join(f"{_rescue(recording, each)}\n" for each in rest), errors="surrogateescape")
        yield f"dropped {len(rest)} more branches, tags or stashes. To get them back: sh {shlex.quote(str(script))}"


def _rescue(recording: Recording, dropped: Dropped) -> str:
    store = shlex.quote(str(recording.source.store.path))
    return f"git fetch {store} {damage.dropped_ref(recording.run_id, dropped)} && {_restoring(dropped)}"


def _described(dropped: Dropped) -> str:
    if dropped.kind == "commits":
        return f"commits from {dropped.name}, which was at {dropped.commit[:12]}"
    return f"the {dropped.kind} {dropped.name}".rstrip() + f" ({dropped.commit[:12]})"


def _restoring(dropped: Dropped) -> str:
    if dropped.kind == "stash":
        return f"git stash store {dropped.commit[:12]}"
    if dropped.kind == "commits":
        return f"git branch rescued-{dropped.commit[:12]} {dropped.commit[:12]}"
    return f"git {dropped.kind} {shlex.quote(dropped.name)} {dropped.commit[:12]}"
