"""A task that works in a private checkout, and whose changes are merged, checked and landed."""

import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from retinue.agent.protocol import prompts
from retinue.errors import WorkspaceError
from retinue.processes.confinement import Policy
from retinue.runner.audit import remember_landing
from retinue.runner.workplaces import access as sites
from retinue.runner.workplaces.base import Rejection, Workplace, run_checks
from retinue.runner.workplaces.shared import tell_writers, warn_writers
from retinue.runs.run import Run
from retinue.steps import uninterrupted
from retinue.texts import listed
from retinue.tools.scope import ToolScope
from retinue.types import Outcome, State
from retinue.upkeep.proposal import Opened, open_project, outwait_operation, reported
from retinue.upkeep.proposals import Proposals
from retinue.work_types import CheckResult, CommandLine, StartingPoint, Work
from retinue.workspace.checkout import Checkout
from retinue.workspace.merging import Conflict
from retinue.workspace.repository import OperationUnderWay
from retinue.workspace.work import Isolation

T = TypeVar("T")
# Runs a step that makes the work count, such as its landing, and gives its answer: whether it did.
LandingGate = Callable[[Callable[[], Awaitable[bool]]], Awaitable[bool]]
Turn = Callable[[], AbstractAsyncContextManager[None]]
_MOST_TRIALS = 10


class IsolatedWorkplace(Workplace):
    def __init__(self, run: Run, after: Sequence[Work] | None, turn: Turn, referee: LandingGate | None) -> None:
        """`after` is the work that it follows, or None if it starts with the batch. It lands within `turn`."""
        super().__init__(run)
        self._after = after
        self._turn = turn
        self._referee: LandingGate = referee or (lambda step: step())
        self._isolation: Isolation | None = None
        self._is_resumed = run.report.work is not None

    @property
    def isolation(self) -> Isolation:
        if self._isolation is None:
            root = self.run.root
            project = root.sharing(
                self.job.root, lambda: root.cleanup.enter_context(open_project(self.engine, self.job))
            )
            self._isolation = Isolation(project, self.run.id, self.run.draft.title, self.run.report.work or Work())
        return self._isolation

    async def _do(self, step: Callable[..., T], *args: Any) -> T:
        try:
            return await self.engine.blocking(step, *args)
        except OSError as error:
            raise WorkspaceError(str(error)) from None
        finally:
            if self.isolation.work != self.run.report.work:
                self.run.update(work=self.isolation.work)

    async def enter(self) -> ToolScope:
        is_new = await self._begin()
        if not self.job.queue:
            return await self._check_out(is_new)
        from retinue.remote.files import RemoteFiles

        if self.isolation.checkout:  # it was left for the user, who may have changed it
            await self._do(self.isolation.capture, self.run.report.files)
            await self._do(self.isolation.release)
        self.run.home = self.run.home or RemoteFiles(self.run, self.isolation, self._do)
        return ToolScope(self.job.root, self.job.cwd, str(self.run.folder), {}, policy=Policy(()))

    async def _begin(self) -> bool:
        """Returns whether the work starts now."""
        isolation = self.isolation
        if self._is_resumed:
            self._is_resumed = False
            await self._do(isolation.reconcile)
        if isolation.work.landed:
            self._after = []
            await self._do(isolation.start_over)
        is_new = isolation.work.start is None
        if is_new:
            self.run.update(work=isolation.work)
            if not self.job.from_head:
                await self._begin_after_earlier_work()
            elif await self._do(isolation.begin_at_head):
                self.run.root.note("isolated agents start from HEAD, so they do not see your uncommitted work")
        if note := (await self._do(isolation.project.prepared))[2].left_out():
            self.run.root.note(note)
        if self.job.queue and (self.job.checkout_config.copy or self.job.checkout_config.link):
            self.run.root.note("ignored files never leave this machine, so workers do not get `copy` and `link`")
        return is_new

    async def _begin_after_earlier_work(self) -> None:
        after, absorbed = self._after, None
        if earlier := await self._followed_work():
            after = [*(after or ()), earlier]
            absorbed = None if earlier.undone else earlier.proposal
        # A follow-up is the same piece of work. A dependent's branch only builds on its dependency's.
        absorb = not self.job.keep or not self._after
        await self._do(partial(self.isolation.begin, after, absorb=absorb))
        self.isolation.work = replace(self.isolation.work, absorbed=absorbed)
        self.run.update(work=self.isolation.work)

    async def _followed_work(self) -> Work | None:
        """The work of the task that this one follows up, with what the user has since done in its checkout."""
        runs = self.engine.store.runs
        earlier = runs.look_up(self.job.follows or "")
        if earlier is None or (work := runs.report(earlier.id).work) is None:
            return None
        if not (work.checkout_dir and earlier.state.settled):
            return work
        with Opened(self.engine) as opened:
            proposal = opened.proposal(earlier)
            await proposal.do(proposal.catch_up)
        return proposal.work

    async def _check_out(self, is_new: bool) -> ToolScope:
        isolation = self.isolation
        if (checkout := isolation.checkout) is None:
            assert isolation.work.start
            checkout, failure = await self._provisioned(isolation.work.start)
            if failure and is_new:
                await self._do(isolation.close, checkout)
                raise WorkspaceError(self._setup_failed(failure).reason)
            await self._do(isolation.hold, checkout)
        else:
            await self._do(isolation.reopen)
        return self._scope(checkout)

    def _scope(self, checkout: Checkout) -> ToolScope:
        project = self.isolation.project
        source, linked = project.source, project.prepared()[2].linked
        return sites.copy_site(self.run, checkout.path, source.git_folders, source.ignored_folders, linked)

    async def _provisioned(self, start: StartingPoint) -> tuple[Checkout, str | None]:
        """A checkout that is ready for use, and the output of its set-up, if that failed."""
        checkout, digest = await self._do(self.isolation.open, start)
        failure = None
        if digest is not None and not self.job.queue:
            scope = self._scope(checkout)
            if setup := self.job.checkout_config.setup:
                failure = await self.command("setup", setup, replace(scope, cwd=scope.root))
            await self._do(checkout.record_built, "" if failure else digest)
        return checkout, failure

    def _setup_failed(self, output: str) -> Rejection:
        return self.rejection("setup", self.job.checkout_config.setup or "", output)

    async def exit(self) -> None:
        if self.job.queue and not self.isolation.checkout:  # its worker has sent its files at each step
            return
        try:
            await self._do(self.isolation.capture, self.run.report.files)
        except WorkspaceError as error:
            raise WorkspaceError(
                f"its work could not be stored ({error}); it is in {self.isolation.work.checkout}"
            ) from None

    async def deliver(self) -> Rejection | None:
        isolation, work = self.isolation, self.isolation.work
        if work.unresolved:
            return _conflict(work.unresolved, None)
        if work.obstacles:
            return Rejection(f"its work cannot land: {'; '.join(work.obstacles)}", "kept")
        # Checkouts are held only by agents at work, so there are never many more of them than slots.
        await self._do(isolation.release)
        try:
            if self.job.keep:
                return await self._keep()
            if work.landed or not (work.proposal or self.job.verify):
                return None
            async with self._turn():
                rejection = await self._land()
            if isolation.as_landed:
                await self._announce_landing()
            return rejection
        except Conflict as conflict:
            return _conflict(conflict.merge.conflicts, conflict.merge)
        except WorkspaceError as error:
            return Rejection(f"its work could not land: {error}", "kept")

    async def _land(self) -> Rejection | None:
        isolation = self.isolation
        if not self.job.verify:
            await self._referee(partial(self._when_free, isolation.land))
            return None
        for round_number in range(_MOST_TRIALS):
            trial = await self._when_free(isolation.trial)
            if rejection := await self._verified(trial.merge):
                return rejection
            # If the user edits during the check, it runs once more. After that, only an edit that collides counts.
            land = partial(isolation.land, trial, exactly=round_number == 0)
            if not isolation.work.proposal or await self._referee(partial(self._when_free, land)):
                return None
        raise WorkspaceError("the files that it changes kept changing while it was verified")

    async def _announce_landing(self) -> None:
        isolation = self.isolation
        remember_landing(self.run, isolation.as_landed)
        if isolation.split_links:
            self.run.note(
                f"hard links were split: the other names of {listed(isolation.split_links)} keep the old content"
            )
        await tell_writers(self.run, list(isolation.as_landed))

    async def _keep(self) -> Rejection | None:
        work = self.isolation.work
        assert work.start
        if self.job.verify and (rejection := await self._verified(work.start)):
            return rejection

        if work.proposal:
            await self._referee(self._make_branch)
        return None

    async def _make_branch(self) -> bool:
        task = re.sub(r"[^\w-]+", "-", self.run.lineage[-2].name)[:60]
        await self._do(self.isolation.keep_as_branch, f"retinue/{self.run.id}-{task}")
        return True

    async def _verified(self, start: StartingPoint) -> Rejection | None:
        assert self.job.verify
        self.isolation.work = replace(self.isolation.work, verified=False)
        async with self._checked(start, "verify", [self.job.verify]) as (checked, _):
            if checked.setup:
                return replace(self._setup_failed(checked.setup), start=start)
            if checked.failed is not None:
                return replace(self.rejection("verify", self.job.verify, checked.output), start=start)
        self.isolation.work = replace(self.isolation.work, verified=True)
        return None

    @asynccontextmanager
    async def _checked(
        self, start: StartingPoint, what: str, commands: Sequence[CommandLine], *, untouched: bool = False
    ) -> AsyncIterator[tuple[CheckResult, ToolScope]]:
        """Run commands in a clean checkout of `start`. With `untouched`, also find what they changed."""
        if self.job.queue:
            from retinue.remote.executor import RemoteExecutor

            scope = await self.enter()
            self.run.enter(State.WAITING, f"{what}: on a worker")
            yield await RemoteExecutor(self.run).check(start, commands), scope
            return
        checkout, failure = await self._provisioned(start)
        scope = self._scope(checkout)
        checked = (
            CheckResult(failure) if failure else await run_checks(commands, partial(self.command, what, scope=scope))
        )
        if untouched and checked == CheckResult():
            checked = CheckResult(modified=tuple(await self._do(checkout.modified)))
        yield checked, scope
        await self._do(self.isolation.close, checkout)

    async def _when_free(self, step: Callable[[], T]) -> T:
        """Take a step that needs the tree, once no other run and no rebase or the like has it."""
        while True:
            try:
                return await self._when_unclaimed(step)
            except OperationUnderWay:
                if not await self._outwait_operation():
                    raise

    async def _outwait_operation(self) -> bool:
        """Returns whether it ended in time. A run's tasks share one wait, so that a long batch does not add them up."""
        source, seconds = self.isolation.project.source, self.engine.config.landing_wait_seconds
        deadlines = self.run.root.sharing("landing deadlines", dict[str, float])
        deadline = deadlines.setdefault(self.job.root, time.monotonic() + seconds)

        def announce(operation: str) -> None:
            self.run.enter(State.WAITING, f"your {operation} to end, for up to {seconds:g} s")

        if has_ended := await outwait_operation(source, deadline, announce):
            deadlines.pop(self.job.root, None)
        return has_ended

    async def _when_unclaimed(self, step: Callable[[], T]) -> T:
        rival = partial(self.engine.foreign_claim, self.job.root, self.run.holder)
        while (holder := rival()) or self.run.paused:
            self.run.enter(State.WAITING, "paused" if self.run.paused else f"{holder} is writing to the tree")
            await self.run.unpaused()
            await self.engine.changes.until(lambda: not rival())
        await warn_writers(self.run, self.run.report.files)
        with self.engine.chores([self.run.id]):
            return await self._do(step)

    async def prepare_repair(self, rejection: Rejection) -> None:
        if rejection.start:
            await self._do(self.isolation.start_from, rejection.start)

    async def leave(self, outcome: Outcome | None, rejection: Rejection | None) -> None:
        if self._isolation is None or self.run.report.work is None:
            return
        isolation = self.isolation
        is_stranded = self.job.queue and isolation.work.obstacles  # a checkout here would lack that, and hide it
        if rejection and isolation.work.proposal and not is_stranded:
            with suppress(WorkspaceError):  # the ref and the patch are enough to go on from
                await self._check_out(await self._begin())
                if self.job.from_head:
                    await self.exit()
        await uninterrupted(self._put_away(rejection, resumable=self.run.stopped_as is State.INTERRUPTED))
        if outcome and outcome.state is State.COMPLETED and not self.job.keep:
            await uninterrupted(self._discard_absorbed())

    async def _discard_absorbed(self) -> None:
        """The unlanded work of the run that this one continues has landed with it, as this one left it."""
        absorbed, earlier = self.isolation.work.absorbed, self.engine.store.runs.look_up(self.job.follows or "")
        if not (absorbed and earlier and earlier.agent == self.run.agent):
            return
        work = await self._followed_work()
        if not (work and work.proposal) or work.branch or work.landed or work.obstacles or work.unresolved:
            return
        later_changes = await self._do(self.isolation.project.source.changes, absorbed, work.proposal)
        if later_changes or work.strays:
            self.run.note(f"{work.checkout} holds something that this task did not take in, so it was kept")
        else:
            await Proposals(self.engine, earlier).discard()

    async def _put_away(self, rejection: Rejection | None, resumable: bool) -> None:
        isolation = self.isolation
        work = isolation.work
        if work.from_head and work.proposal and not work.landed and work.branch_at != work.proposal:
            with suppress(WorkspaceError):  # the result then says that it needs recovery
                await self._make_branch()
        await self._do(partial(isolation.put_away, keep_checkout=resumable))
        folder = self.engine.paths.kept_folder(self.run.id)
        landing = rejection.landing if rejection else "kept"
        self.run.update(**await self._do(reported, isolation, self.run.report, folder, landing))


def _conflict(paths: Sequence[str], merge: StartingPoint | None) -> Rejection:
    listed = ", ".join(paths[:20])
    return Rejection(
        f"its work conflicts with other changes to {listed}", "conflict", prompts("conflict", paths=listed), merge
    )
