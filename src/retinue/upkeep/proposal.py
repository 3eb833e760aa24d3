"""One stored task's work, and how its report follows from it."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from retinue.errors import WorkspaceError
from retinue.specs.runs import TaskSpec
from retinue.store.runs import Record, Report
from retinue.texts import listed, well_formed
from retinue.types import Landing, State
from retinue.work_types import Work
from retinue.workspace.batch_repository import BatchRepository
from retinue.workspace.repository import Repository
from retinue.workspace.work import Isolation

if TYPE_CHECKING:
    from retinue.engine import Engine

_OPERATION_POLL_SECONDS = 0.2


@contextmanager
def open_project(engine: "Engine", job: TaskSpec) -> Iterator[BatchRepository]:
    with closing(Repository(Path(job.root), engine.secrets.clean_env, engine.paths.state)) as source:
        yield BatchRepository(source, job.checkout_config)


async def outwait_operation(source: Repository, deadline: float, announce: Callable[[str], None]) -> bool:
    """Wait for the user's rebase or the like. Returns whether it ended in time."""
    if (operation := source.operation_under_way()) and time.monotonic() < deadline:
        announce(operation)
    while source.operation_under_way():
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(_OPERATION_POLL_SECONDS)
    return True


def reported(isolation: Isolation, report: Report, folder: Path, unlanded: Landing) -> dict[str, Any]:
    """The fields of a report that follow from the state of its work. This also makes or removes its ref and patch."""
    isolation.publish()
    work, patch = isolation.work, folder / "changes.patch"
    outside = [path for path in report.files if path.startswith("/")]
    files = list(report.files)
    if (work.captured or work.proposal) and not work.shared:
        files = [*map(well_formed, isolation.files()), *outside]
    patch.unlink(missing_ok=True)
    if work.proposal and (work.missing or not work.landed):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            patch.write_bytes(isolation.patch())
        except OSError:  # the ref holds the same
            patch.unlink(missing_ok=True)
    return {
        "work": work,
        "files": tuple(sorted(files)),
        "landing": _landing(work, unlanded),
        "patch": str(patch) if patch.exists() else None,
    }


def _landing(work: Work, unlanded: Landing) -> Landing | None:
    if work.missing:
        return "kept"
    if work.landed:
        # Shared work was made in the tree, and lands only if it is applied after an undo.
        return None if work.shared and work.start is None else "applied"
    return unlanded if work.has_unlanded else None


class Proposal:
    def __init__(self, engine: "Engine", record: Record, project: BatchRepository) -> None:
        self.record = record
        self.name = name_of(engine, record)
        self.report = engine.store.runs.report(record.id)
        self.job = engine.job_of(record.id)
        self.isolation = Isolation(project, record.id, record.title, self.report.work or Work())
        self._engine = engine

    @property
    def work(self) -> Work:
        return self.isolation.work

    def catch_up(self) -> None:
        """Take in what the user has done in a kept checkout."""
        self.isolation.reconcile()
        if self.isolation.checkout and not self.work.landed:
            self.isolation.capture_users_edits(self.report.files)

    def salvage(self) -> None:
        """Take in what a crash left behind."""
        self.isolation.reconcile()
        if self.isolation.checkout and not self.work.landed:
            self.isolation.capture(self.report.files)

    async def do(self, *steps: Callable[[], object]) -> None:
        """Take steps that change the work, and then bring its report up to date, even if one fails."""
        with self._engine.chores([self.record.id]):
            try:
                for step in steps:
                    await self._engine.blocking(step)
            except OSError as error:
                raise WorkspaceError(str(error)) from None
            finally:
                await self.save()

    async def save(self) -> None:
        engine, runs = self._engine, self._engine.store.runs
        unlanded = self.report.landing if self.report.landing in ("conflict", "rejected") else "kept"
        folder = engine.paths.kept_folder(self.record.id)
        changes = await engine.blocking(reported, self.isolation, self.report, folder, unlanded)
        with engine.store.transaction:
            self.report = replace(runs.report(self.record.id), **changes)
            runs.set_report(self.record.id, self.report)

    def why_not_current(self) -> str | None:
        """Why its work should land only if the user names it."""
        runs, record = self._engine.store.runs, self.record
        latest = runs.latest_on(record.agent or "")
        if record.superseded:
            return "its script no longer makes this call"
        if latest != record.id and not self.work.undone:
            return f"it was continued as {latest}"
        if self.work.wiped_tasks:
            return f"it wiped the work of {listed(self.work.wiped_tasks)}"
        if record.state is State.COMPLETED or self.work.verified or (self.work.missing and not self.work.shared):
            return None
        if record.state is State.CANCELLED and len(runs.children(record.root)) > 1:
            return "it was cancelled before it had finished"
        if self.report.landing == "rejected":
            return "it failed its check"
        has_check = self.job.verify or runs.get(record.root).kind == "flow"
        return "it has not passed its check" if has_check else None


class Opened(ExitStack):
    """Opens proposals, and each of their repositories once."""

    def __init__(self, engine: "Engine") -> None:
        super().__init__()
        self._engine = engine
        self._projects: dict[str, BatchRepository] = {}

    def proposal(self, record: Record) -> Proposal:
        job = self._engine.job_of(record.id)
        if job.root not in self._projects:
            self._projects[job.root] = self.enter_context(open_project(self._engine, job))
        return Proposal(self._engine, record, self._projects[job.root])


def name_of(engine: "Engine", record: Record, *, with_attempt: bool = False) -> str:
    """A task's name within its run, as `--task` takes it. An attempt goes by its task's."""
    if record.parent in (None, record.root):
        return record.name
    parent = engine.store.runs.get(record.parent)
    above = name_of(engine, parent, with_attempt=with_attempt)
    return f"{above}/{record.name}" if parent.agent or with_attempt else above
