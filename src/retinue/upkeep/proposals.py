"""A run's work after its tasks have settled: showing it, landing it, undoing it, and clearing it away."""

import math
import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from retinue.errors import RetinueError, WorkspaceError
from retinue.records.results import chosen
from retinue.specs.ordering import task_order
from retinue.store.runs import Record, Report
from retinue.texts import listed
from retinue.types import Say
from retinue.upkeep.proposal import Opened, Proposal, name_of, outwait_operation
from retinue.work_types import Work
from retinue.workspace import disk, pool, reversal
from retinue.workspace.merging import Conflict

if TYPE_CHECKING:
    from retinue.engine import Engine


def _unheard(remark: str) -> None:
    pass


class Proposals:
    """The work of a run, or of one of its tasks, with that of the jobs below. `say` gets remarks for the user."""

    def __init__(self, engine: "Engine", record: Record, say: Say | None = None) -> None:
        self._engine = engine
        self._runs = engine.store.runs
        self._record = record
        self._say = say or _unheard

    async def diff(self) -> bytes:
        self._check_settled()
        with Opened(self._engine) as opened:
            proposals = [opened.proposal(record) for record in self._current()]
            for proposal in proposals:
                await proposal.do(proposal.catch_up)
            return b"".join([await self._engine.blocking(proposal.isolation.patch) for proposal in proposals])

    async def diff_so_far(self) -> bytes:
        """A patch for someone who only watches. It changes no run, so it can be had of one that is at work."""
        with Opened(self._engine) as opened:
            proposals = [opened.proposal(record) for record in self._current()]
            return b"".join([await self._engine.blocking(each.isolation.patch_so_far) for each in proposals])

    async def find_missing(self, run_ids: Collection[str]) -> None:
        """Store, for each of these tasks, the files in which its change has landed and is no longer there."""
        # A later task of the run may have taken a change out on purpose.
        paths = {path for run_id in run_ids for path in self._runs.report(run_id).files}
        landed = self._in_order(self._runs.get(self._record.root), lambda work: work.landed and not work.from_head)
        related = [each for each in landed if each.state.settled and paths & set(self._runs.report(each.id).files)]
        with Opened(self._engine) as opened:
            for group in _by_tree([opened.proposal(record) for record in related]):
                isolations = [proposal.isolation for proposal in group]
                await self._engine.blocking(reversal.find_missing, isolations[0].project, isolations)
                for proposal in group:
                    if proposal.record.id in run_ids and proposal.work != proposal.report.work:
                        await proposal.save()

    async def apply(self) -> dict[str, str | None]:
        """Land what has not landed, or is no longer there. Gives, for each task, None or why it did not."""
        self._check_settled()
        await self.find_missing([each.id for each in self._in_order(self._record, lambda work: work.landed)])
        if not (records := self._in_order(self._record, lambda work: work.has_unlanded or bool(work.missing))):
            raise RetinueError(f"{self._record.id} has no work that is waiting to land")
        problems: dict[str, str | None] = {}
        with Opened(self._engine) as opened:
            proposals = [opened.proposal(record) for record in records]
            self._check_unclaimed(proposals)
            for proposal in (group[0] for group in _by_tree(proposals)):
                deadline = time.monotonic() + self._engine.config.landing_wait_seconds
                await outwait_operation(proposal.isolation.project.source, deadline, self._say_waiting)
            for proposal in proposals:
                try:
                    await self._apply(proposal, problems)
                    problems[proposal.name] = None
                except WorkspaceError as error:
                    problems[proposal.name] = str(error)
        return problems

    def _check_unclaimed(self, proposals: Sequence[Proposal]) -> None:
        for root in {proposal.job.root for proposal in proposals}:
            if holder := self._engine.foreign_claim(root):
                raise RetinueError(f"{holder} is writing to {root}; wait for it, or cancel it")

    def _say_waiting(self, operation: str) -> None:
        self._say(f"waiting for your {operation} to end, for up to {self._engine.config.landing_wait_seconds:g} s")

    async def _apply(self, proposal: Proposal, problems: dict[str, str | None]) -> None:
        isolation = proposal.isolation
        is_named = self._record.parent is not None and proposal.name == name_of(self._engine, self._record)
        if not is_named and (reason := proposal.why_not_current()):
            task = shlex.quote(proposal.name)
            raise WorkspaceError(f"{reason}; to land it anyway: retinue apply {proposal.record.root} --task {task}")
        if needs := [need for need in proposal.job.depends_on if problems.get(need)]:
            raise WorkspaceError(f"it builds on {needs[0]}, which did not land")
        if proposal.work.missing:
            await proposal.do(partial(reversal.land_missing, isolation.project, isolation))
            return
        await proposal.do(proposal.catch_up, isolation.land_as_it_is)
        if remark := proposal.work.change_of_branch:
            self._say(f"{proposal.name} {remark}")

    async def land_missing(self) -> None:
        """For one task, which need not have settled."""
        with Opened(self._engine) as opened:
            proposal = opened.proposal(self._record)
            await proposal.do(partial(reversal.land_missing, proposal.isolation.project, proposal.isolation))

    async def undo(self) -> list[str]:
        """Take the landed work back out, whole or not at all. It is then kept, and can be applied again."""
        self._check_settled()
        if not (records := self._in_order(self._record, lambda work: work.landed)):
            raise RetinueError(f"{self._record.id} has no landed work to undo")
        with Opened(self._engine) as opened:
            proposals = [opened.proposal(record) for record in records]
            if len(_by_tree(proposals)) > 1:
                raise RetinueError("its tasks landed in several repositories; undo them one task at a time")
            self._check_unclaimed(proposals)
            with self._engine.chores([record.id for record in records]):
                try:
                    left = await self._engine.blocking(_undo, proposals)
                except (WorkspaceError, OSError) as error:
                    raise WorkspaceError(f"nothing was undone: {error}{_copies(proposals, error)}") from None
                finally:
                    for proposal in proposals:
                        await proposal.save()
            self._say_what_stays(proposals, left)
            return [proposal.name for proposal in proposals]

    def _say_what_stays(self, proposals: Sequence[Proposal], left: list[str]) -> None:
        if left:
            self._say(f"{listed(left)} changed again afterwards, and stayed; {_originals(proposals)}")
        if committed := [each.name for each in proposals if each.work.passed or each.work.moved_head]:
            self._say(
                f"undo changes only files: the commits of {listed(committed)} stay in your history, and what was "
                "undone of them shows as uncommitted changes"
            )
        for proposal in proposals:
            if paths := proposal.work.interleaved:
                self._say(
                    f"someone else changed {listed(paths)} between the edits of {proposal.name}, so only its later "
                    "ones were undone; its notes say where the earlier versions are"
                )
            if outside := [path for path in proposal.report.files if path.startswith("/")]:
                self._say(f"{proposal.name} also wrote {listed(outside)} outside the project, which stays")

    async def discard(self) -> list[str]:
        """Delete the work that has not landed, and every checkout. Gives the tasks whose work is now gone."""
        self._check_settled()
        discarded = []
        for record in self._runs.subtree(self._record):
            if record.agent and await self._discard(record, self._runs.report(record.id)):
                discarded.append(name_of(self._engine, record, with_attempt=True))
        if landed := self._in_order(self._record, lambda work: work.landed):
            names = [name_of(self._engine, record) for record in landed]
            self._say(f"the work of {listed(names)} is in your tree, and stays; `undo` takes it out")
        return discarded

    async def _discard(self, record: Record, report: Report) -> bool:
        engine, work = self._engine, report.work
        if (scratch := pool.scratch_dir(engine.paths.state, record.id)).exists():
            await engine.blocking(pool.give_back, scratch, 0)
            self._runs.set_report(record.id, replace(report, landing="discarded"))
            return True
        if not (work and (work.has_unlanded or work.checkout_dir or work.retained)):
            return False
        for checkout_dir in map(Path, filter(None, (work.checkout_dir, *work.retained))):
            if pool.holder(checkout_dir) == record.id:
                await engine.blocking(pool.give_back, checkout_dir, engine.job_of(record.id).checkout_config.pool)
        if work.landed:
            work = replace(work, checkout_dir=None, checkout=None, retained=(), strays=())
            self._runs.set_report(record.id, replace(report, work=work))
            self._say(f"removed the checkout of {name_of(engine, record)}")
            return False
        has_branch = await self._forget(record)
        await engine.blocking(disk.remove, engine.paths.kept_folder(record.id))
        self._runs.set_report(record.id, replace(report, work=None, patch=None, landing="discarded"))
        if has_branch:
            self._say(f"the branch {work.branch} is checked out or has moved, so it stays, with its work")
        return not has_branch

    async def _forget(self, record: Record) -> bool:
        """Returns whether its branch is still there."""
        with suppress(WorkspaceError), Opened(self._engine) as opened:  # the repository may be gone
            return await self._engine.blocking(opened.proposal(record).isolation.forget)
        return False

    def _check_settled(self) -> None:
        if not self._record.state.settled:
            raise RetinueError(f"{self._record.id} is still {self._record.state}; wait for it, or cancel it")

    def _current(self) -> list[Record]:
        """Those with work, apart from calls that their script no longer makes and that left nothing in the tree."""
        return [
            record
            for record in self._in_order(self._record, lambda work: True)
            if not record.superseded or record.id == self._record.id or self._work_of(record).landed
        ]

    def _in_order(self, top: Record, wanted: Callable[[Work], bool]) -> list[Record]:
        """The agents at or below `top` that have such work: in order of landing, and then the rest in task order."""
        works = {record.id: (record, self._runs.report(record.id).work) for record in self._agents(top)}
        found = [(record, work) for record, work in works.values() if work and wanted(work)]
        return [record for record, _ in sorted(found, key=lambda each: _landing_time(*each))]

    def _agents(self, top: Record) -> Iterator[Record]:
        """Of a task's attempts, only the best counts."""
        store = self._engine.store
        if top.parent is not None:
            yield (top := chosen(store, top))
        tasks = {task.name: task for task in self._runs.children(top.id)}
        needs = {name: self._engine.job_of(chosen(store, task).id).depends_on for name, task in tasks.items()}
        for name in task_order({name: [need for need in needs[name] if need in tasks] for name in tasks}):
            yield from self._agents(tasks[name])

    def _work_of(self, record: Record) -> Work:
        return self._runs.report(record.id).work or Work()


def _landing_time(record: Record, work: Work) -> float:
    if work.landed_at:
        return work.landed_at
    return (record.finished or 0) if work.landed else math.inf  # format 1 kept no time of landing


def _by_tree(proposals: Sequence[Proposal]) -> list[list[Proposal]]:
    groups = defaultdict(list)
    for proposal in proposals:
        groups[proposal.job.root].append(proposal)
    return list(groups.values())


def _undo(proposals: Sequence[Proposal]) -> list[str]:
    for proposal in proposals:
        proposal.isolation.reconcile()
    isolations = [proposal.isolation for proposal in proposals if proposal.work.landed]
    return reversal.undo(isolations[0].project, isolations) if isolations else []


def _copies(proposals: Sequence[Proposal], error: Exception) -> str:
    has_copies = isinstance(error, Conflict) and any(proposal.work.shared for proposal in proposals)
    return f"; {_originals(proposals)}" if has_copies else ""


def _originals(proposals: Sequence[Proposal]) -> str:
    folders = [str(each.isolation.project.originals(each.record.id)) for each in proposals if each.work.shared]
    return f"the files as they were before are in {listed(folders)}"
