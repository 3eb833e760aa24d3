"""Work that has landed: taking it back out, and putting back what has gone missing."""

from collections.abc import Sequence

from msgspec.structs import replace

from retinue.errors import WorkspaceError
from retinue.texts import well_formed
from retinue.work_types import StartingPoint, Work
from retinue.workspace import landing
from retinue.workspace.batch_repository import BatchRepository
from retinue.workspace.merging import Conflict, merged, present_files, retrying
from retinue.workspace.repository import Repository
from retinue.workspace.work import Isolation

_FilesByRun = dict[str, set[str]]


def undo(repository: BatchRepository, landed: Sequence[Isolation]) -> list[str]:
    """Take landings back out, all or none, and keep what has been changed since. `landed` is oldest first.

    Gives the ignored files that were left as they are, because they have changed since.
    """
    source = repository.source
    refs: dict[str, str | None] = {}
    for each in landed:
        refs[each.ref("landed")] = None
        refs[each.ref("proposal")] = each.work.proposal
    originals = [folder for each in landed for folder in each.originals]
    is_shared = any(each.work.shared for each in landed)
    left: list[str] = []

    def reverse_all() -> StartingPoint:
        left.clear()
        now = present_files(source, [each.work for each in landed])
        return StartingPoint(now, now, _reversed(source, now, landed, left))

    def apply(merge: StartingPoint) -> None:
        changes = source.changes(merge.base, merge.tree)
        landing.apply(source, repository.journal, changes, refs, originals=originals, in_any_repository=is_shared)

    with repository.journal.locked():
        retrying(apply, reverse_all(), reverse_all)
    for each in landed:
        each.work = replace(each.work, landed=False, undone=True, missing=())
    return left


def _reversed(source: Repository, now: str, landed: Sequence[Isolation], left: list[str]) -> str:
    """The tree of `now` with the landings taken out, newest first.

    Shared writers that worked at once have no one order, so one that conflicts waits for the rest.
    """
    tree = now
    waiting = [each.work for each in reversed(landed)]
    is_any_there = False
    while waiting:
        first_conflict = None
        for work in waiting:
            base, proposal = work.commits_of_change
            result, conflicts = source.merge(proposal, tree, base)
            # A database or a log that some program keeps changing must not stand in the way of the rest.
            if set(map(well_formed, conflicts)) <= set(work.changed_ignored):
                is_any_there |= bool(conflicts or source.changes(tree, result)) or not source.changes(base, proposal)
                tree = source.graft(result, tree, conflicts)
                left += map(well_formed, conflicts)
                waiting.remove(work)
                break
            first_conflict = first_conflict or StartingPoint(now, now, result, tuple(map(well_formed, conflicts)))
        else:
            assert first_conflict
            raise Conflict(first_conflict)
    if not is_any_there:
        raise WorkspaceError("none of its changes are in the tree now, as after `git stash`")
    return tree


def reverted_by(source: Repository, earlier: Work, later: Work) -> set[str]:
    """The files that held the `earlier` change before the `later` one, and hold none of it afterwards."""
    base, proposal = earlier.commits_of_change
    common = _paths(source, base, proposal) & _paths(source, *later.commits_of_change)

    def holding_it(tree: str) -> set[str]:
        without, conflicts = source.merge(proposal, source.graft(proposal, tree, common), base)
        return common & (_paths(source, tree, without) | set(conflicts))

    if not common:
        return set()
    before, after = later.commits_of_change
    return holding_it(before) - holding_it(after)


def _paths(source: Repository, old: str, new: str) -> set[str]:
    return {change.path for change in source.changes(old, new)}


def find_missing(repository: BatchRepository, landed: Sequence[Isolation]) -> None:
    """Set each work's `missing`: the files in which none of its change is left. `landed` is oldest first."""
    source = repository.source
    with repository.journal.locked():
        now = present_files(source, [each.work for each in landed])
    missing, _ = _look_for(source, now, landed)
    branch = source.branch()
    for each in landed:
        paths = missing[each.run_id]
        landed_on = each.work.landed_on
        # The user may have committed it, and then switched to another branch.
        if paths and landed_on not in (None, branch) and (tip := source.resolve(f"refs/heads/{landed_on}")):
            _, present = _look_for(source, tip, landed)
            paths -= present[each.run_id]
        each.work = replace(each.work, missing=tuple(sorted(map(well_formed, paths))))


def _look_for(source: Repository, tree: str, landed: Sequence[Isolation]) -> tuple[_FilesByRun, _FilesByRun]:
    """Where each work is missing, and where it is there. To take a missing one out changes nothing."""
    missing: _FilesByRun = {}
    present: _FilesByRun = {}
    earlier = list(landed)
    while earlier:
        each = earlier[-1]
        base, proposal = each.work.commits_of_change
        result, conflicts = source.merge(proposal, tree, base)
        result = source.graft(result, tree, conflicts)
        own = _paths(source, base, proposal)
        present[each.run_id] = own & _paths(source, tree, result)
        missing[each.run_id] = own - present[each.run_id] - set(conflicts)
        if conflicts:
            missing[each.run_id] |= _as_before(source, tree, own & set(conflicts), earlier)
        tree = result
        earlier.pop()
    return missing, present


def _as_before(source: Repository, tree: str, paths: set[str], landed: Sequence[Isolation]) -> set[str]:
    """The files that are as they were before one of these works: it went together with other changes nearby."""
    found: set[str] = set()
    for each in landed:
        base, proposal = each.work.commits_of_change
        own = paths & _paths(source, base, proposal)
        if not own:
            continue
        for commit in filter(None, [base, source.last_commit_below(base)]):
            found |= own - _paths(source, tree, commit)
    return found


def land_missing(repository: BatchRepository, each: Isolation) -> None:
    """Land the missing files of a task again. Its record stays as it is, so `undo` still covers the whole."""
    source = repository.source
    base, proposal = each.work.commits_of_change
    paths = [change.path for change in source.changes(base, proposal) if well_formed(change.path) in each.work.missing]
    part = replace(each.work, proposal=source.graft(base, proposal, paths))

    def apply(merge: StartingPoint) -> None:
        changes = source.changes(merge.base, merge.tree)
        landing.apply(source, repository.journal, changes, {}, private=part.private, in_any_repository=part.shared)

    with repository.journal.locked():
        retrying(apply, merged(source, part), lambda: merged(source, part))
    each.work = replace(each.work, missing=())
