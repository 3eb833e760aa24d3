"""Isolated work after its task has settled: showing it, landing it, undoing it, and clearing it away."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from retinue.engine.ordering import task_order
from retinue.engine.results import chosen, current_children
from retinue.engine.specs import Job
from retinue.errors import RetinueError, WorkspaceError
from retinue.store.runs import Record, Report
from retinue.texts import well_formed
from retinue.types import Landing, Work
from retinue.workspace import disk, pool
from retinue.workspace.project import Project
from retinue.workspace.repository import Repository
from retinue.workspace.work import Isolation, undo

if TYPE_CHECKING:
    from retinue.engine.engine import Engine


@contextmanager
def open_project(engine: "Engine", job: Job) -> Iterator[Project]:
    with closing(Repository(Path(job.root), engine.secrets.clean_env, engine.places.state)) as source:
        yield Project(source, job.furnishing)


def reported(isolation: Isolation, report: Report, folder: Path, unlanded: Landing) -> dict[str, Any]:
    """The fields of a report that follow from the state of its work. This also writes or removes the patch."""
    work, patch = isolation.work, folder / "changes.patch"
    outside = [path for path in report.files if path.startswith("/")]
    files = [*map(well_formed, isolation.files()), *outside] if work.captured or work.proposal else report.files
    patch.unlink(missing_ok=True)
    if work.proposal and not work.landed:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            patch.write_bytes(isolation.patch())
        except OSError:  # the ref holds the same
            patch.unlink(missing_ok=True)
    landing = "applied" if work.landed else unlanded if work.has_unlanded else None
    return {
        "work": work,
        "files": tuple(sorted(files)),
        "landing": landing,
        "patch": str(patch) if patch.exists() else None,
    }


async def changes_so_far(engine: "Engine", top: Record) -> bytes:
    """A patch for someone who only watches. It changes no run, so it can be had of one that is at work."""

    def patch(job: Job, record: Record, work: Work) -> bytes:
        with open_project(engine, job) as project:
            return Isolation(project, record.id, record.title, work).patch_so_far()

    tasks = [chosen(engine.store, each) for each in current_children(engine.store, top)] if not top.agent else [top]
    works = ((each, engine.store.runs.report(each.id).work) for each in tasks)
    return b"".join([await engine.blocking(patch, engine.job_of(each.id), each, work) for each, work in works if work])


class Proposal:
    """One stored task's work."""

    def __init__(self, engine: "Engine", record: Record, stack: ExitStack, projects: dict[str, Project]) -> None:
        self.record = record
        self.name = (
            engine.store.runs.get(record.parent).name if record.parent != record.root and record.parent else record.name
        )
        self._engine = engine
        self.report = engine.store.runs.report(record.id)
        self.job = engine.job_of(record.id)
        if self.job.root not in projects:
            projects[self.job.root] = stack.enter_context(open_project(engine, self.job))
        self.isolation = Isolation(projects[self.job.root], record.id, record.title, self.report.work or Work())

    def catch_up(self) -> None:
        """Take in what a crash left behind, and what the user has since done in a kept checkout."""
        self.isolation.reconcile()
        if self.isolation.checkout and not self.isolation.work.landed:
            self.isolation.capture(self.report.files)

    def changes(self, unlanded: Landing | None = None) -> dict[str, Any]:
        was = self.report.landing if self.report.landing in ("conflict", "rejected") else "kept"
        return reported(self.isolation, self.report, self._engine.places.kept_folder(self.record.id), unlanded or was)

    def save(self, changes: dict[str, Any]) -> None:
        runs = self._engine.store.runs
        with self._engine.store.transaction:
            self.report = replace(runs.report(self.record.id), **changes)
            runs.set_report(self.record.id, self.report)


class Proposals:
    """The isolated work of a batch, or of one of its tasks, in task order."""

    def __init__(self, engine: "Engine", record: Record) -> None:
        self._engine = engine
        self._record = record

    async def diff(self) -> bytes:
        with self._opened(lambda work: True) as proposals:
            for proposal in proposals:
                await self._step(proposal, proposal.catch_up)
            return b"".join([await self._engine.blocking(proposal.isolation.patch) for proposal in proposals])

    async def apply(self) -> dict[str, str | None]:
        """Land each proposal that has not landed. Gives, for each task, None or why it did not."""
        problems: dict[str, str | None] = {}
        with self._opened(lambda work: work.has_unlanded, "has no work that is waiting to land") as proposals:
            for proposal in proposals:
                if holder := self._engine.foreign_claim(proposal.job.root):
                    raise RetinueError(f"{holder} is writing to {proposal.job.root}; wait for it, or cancel it")
            for proposal in proposals:
                needs = [need for need in proposal.job.depends_on if problems.get(need)]
                try:
                    if needs:
                        raise WorkspaceError(f"it builds on {needs[0]}, which did not land")
                    await self._step(proposal, proposal.catch_up, proposal.isolation.land_as_it_is)
                    problems[proposal.name] = None
                except WorkspaceError as error:
                    problems[proposal.name] = str(error)
        return problems

    async def undo(self) -> list[str]:
        """Take the landed work back out, whole or not at all. It is then kept, and can be applied again."""
        with self._opened(lambda work: work.landed, "has no landed work to undo") as proposals:
            if len({proposal.job.root for proposal in proposals}) > 1:
                raise RetinueError("its tasks landed in several repositories; undo them one task at a time")
            isolations = [proposal.isolation for proposal in reversed(proposals)]
            with self._engine.chores([proposal.record.id for proposal in proposals]):
                try:
                    await self._engine.blocking(undo, isolations[0].project, isolations)
                except (WorkspaceError, OSError) as error:
                    raise WorkspaceError(f"nothing was undone: {error}") from None
                finally:
                    for proposal in proposals:
                        proposal.save(proposal.changes("kept"))
            return [proposal.name for proposal in proposals]

    async def discard(self) -> list[str]:
        """Delete the work that has not landed, and every checkout."""
        discarded = []
        for record in self._records(every_attempt=True):
            report = self._engine.store.runs.report(record.id)
            if report.work and (report.work.has_unlanded or report.work.slot or report.work.retained):
                await self._discard(record, report, report.work)
                discarded.append(record.name)
            elif (scratch := pool.scratch_slot(self._engine.places.state, record.id)).exists():
                await self._engine.blocking(pool.give_back, scratch, 0)
                self._engine.store.runs.set_report(record.id, replace(report, landing="discarded"))
                discarded.append(record.name)
        return discarded

    async def _discard(self, record: Record, report: Report, work: Work) -> None:
        engine = self._engine
        for slot in map(Path, filter(None, (work.slot, *work.retained))):
            if pool.holder(slot) == record.id:
                await engine.blocking(pool.give_back, slot, engine.job_of(record.id).furnishing.pool)
        if work.landed:
            report = replace(report, work=replace(work, slot=None, checkout=None, retained=(), strays=()))
        else:
            with suppress(WorkspaceError), ExitStack() as stack:  # the repository may be gone
                await engine.blocking(Proposal(engine, record, stack, {}).isolation.forget)
            disk.remove(engine.places.kept_folder(record.id))
            report = replace(report, work=None, patch=None, landing="discarded")
        engine.store.runs.set_report(record.id, report)

    async def _step(self, proposal: Proposal, *steps: Callable[[], object]) -> None:
        with self._engine.chores([proposal.record.id]):
            try:
                for step in steps:
                    await self._engine.blocking(step)
            except OSError as error:
                raise WorkspaceError(str(error)) from None
            finally:
                proposal.save(proposal.changes())

    @contextmanager
    def _opened(self, wanted: Callable[[Work], bool], complaint: str | None = None) -> Iterator[list[Proposal]]:
        report = self._engine.store.runs.report
        records = [record for record in self._records() if (work := report(record.id).work) and wanted(work)]
        if complaint and not records:
            raise RetinueError(f"{self._record.id} {complaint}; only isolated tasks have any")
        projects: dict[str, Project] = {}
        with ExitStack() as stack:
            yield [Proposal(self._engine, record, stack, projects) for record in records]

    def _records(self, every_attempt: bool = False) -> Sequence[Record]:
        engine, record = self._engine, self._record
        if not record.state.settled:
            raise RetinueError(f"{record.id} is still {record.state}; wait for it, or cancel it")
        tasks = (
            {task.name: task for task in engine.store.runs.children(record.id) if every_attempt or not task.superseded}
            if record.parent is None
            else {"": record}
        )
        agents = {name: chosen(engine.store, task) for name, task in tasks.items()}
        needs = {name: [n for n in engine.job_of(agent.id).depends_on if n in tasks] for name, agent in agents.items()}
        if every_attempt:
            return [each for each in engine.store.runs.subtree(record) if each.agent]
        return [agents[name] for name in task_order(needs)]
