"""A task that works in a private checkout. Its changes are then checked and landed, as `landing.py` says."""

import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cached_property, partial
from typing import Any, TypeVar

from msgspec.structs import replace

from retinue.environment import Environment
from retinue.errors import WorkspaceError
from retinue.runner.checks import CheckRunner
from retinue.runner.position import Position
from retinue.runner.workplaces.base import Ending, Rejection, Workplace
from retinue.runner.workplaces.landing import Lander
from retinue.runner.workplaces.tree_access import TreeAccess
from retinue.runs.run import Run
from retinue.steps import uninterrupted
from retinue.tools.scope import ToolScope
from retinue.types import State
from retinue.upkeep.proposal import open_repository, reported
from retinue.upkeep.proposals import Proposals
from retinue.work_types import CheckResult, CommandLine, StartingPoint, Work
from retinue.workspace.checkout import Checkout
from retinue.workspace.merging import Conflict
from retinue.workspace.work import Isolation

T = TypeVar("T")


class IsolatedWorkplace(Workplace):
    def __init__(
        self,
        run: Run,
        environment: Environment,
        checks: CheckRunner,
        position: Position,
        tree: TreeAccess,
        proposals: Proposals,
    ) -> None:
        super().__init__(run, environment, checks)
        self.position = position
        self._tree = tree
        self._proposals = proposals
        self._is_resumed = run.report.work is not None
        # The work that it follows, or None if it starts from the batch's snapshot.
        self._after: list[Work] | None = None
        if position.needs or position.is_late or self.spec.follows:
            self._after = [need.report.work for need in position.needs if need.report.work]

    @cached_property
    def isolation(self) -> Isolation:
        root = self.run.root
        opening = open_repository(self.environment, self.spec)
        repository = root.sharing(self.spec.root, lambda: root.cleanup.enter_context(opening))
        return Isolation(repository, self.run.id, self.run.draft.title, self.run.report.work or Work())

    @cached_property
    def lander(self) -> Lander:
        wait_seconds = self.environment.config.landing_wait_seconds
        return Lander(self.run, self.isolation, self.position, self._tree, self.do, wait_seconds)

    async def do(self, step: Callable[..., T], *args: Any) -> T:
        """Take a step on a thread, and then store the state of the work, even if the step fails."""
        try:
            return await self.environment.blocking(step, *args)
        except OSError as error:
            raise WorkspaceError(str(error)) from None
        finally:
            if self.isolation.work != self.run.report.work:
                self.run.update(work=self.isolation.work)

    def change_work(self, **changes: Any) -> None:
        self.isolation.work = replace(self.isolation.work, **changes)
        self.run.update(work=self.isolation.work)

    # The checkout

    async def enter(self) -> ToolScope:
        return await self._check_out(is_new=await self.begin())

    async def begin(self) -> bool:
        """Choose the starting point, unless there is one. Returns whether the work starts now."""
        isolation = self.isolation
        if self._is_resumed:
            self._is_resumed = False
            await self.do(isolation.reconcile)
        if isolation.work.landed:
            self._after = []
            await self.do(isolation.start_over)
        is_new = isolation.work.start is None
        if is_new:
            self.run.update(work=isolation.work)
            if not self.spec.from_head:
                await self._begin_after_earlier_work()
            elif await self.do(isolation.begin_at_head):
                self.run.root.note("isolated agents start from HEAD, so they do not see your uncommitted work")
        _, _, provisioner = await self.do(isolation.repository.prepared)
        if note := provisioner.left_out():
            self.run.root.note(note)
        return is_new

    async def _begin_after_earlier_work(self) -> None:
        after = self._after
        absorbed = None
        if self.spec.follows and (earlier := await self._proposals.present_work(self.spec.follows)):
            after = [*(after or ()), earlier]
            absorbed = None if earlier.undone else earlier.proposal
        # A follow-up is the same piece of work. A dependent's branch only builds on its dependency's.
        absorb = not self.spec.keep or not self._after
        await self.do(partial(self.isolation.begin, after, absorb=absorb))
        self.change_work(absorbed=absorbed)

    async def _check_out(self, *, is_new: bool) -> ToolScope:
        isolation = self.isolation
        if checkout := isolation.checkout:
            await self.do(isolation.reopen)
            return self._scope_in(checkout)
        assert isolation.work.start
        checkout, setup_failure = await self._provisioned(isolation.work.start)
        if setup_failure and is_new:
            await self.do(isolation.close, checkout)
            raise WorkspaceError(self.setup_rejection(setup_failure).reason)
        await self.do(isolation.hold, checkout)
        return self._scope_in(checkout)

    def _scope_in(self, checkout: Checkout) -> ToolScope:
        source = self.isolation.repository.source
        _, _, provisioner = self.isolation.repository.prepared()
        return self.scopes.in_copy(checkout.path, source.git_folders, source.ignored_folders, provisioner.linked)

    async def _provisioned(self, start: StartingPoint) -> tuple[Checkout, str | None]:
        """A checkout that is ready for use, and the output of its set-up, if that failed."""
        checkout, digest = await self.do(self.isolation.open, start)
        return checkout, None if digest is None else await self.set_up(checkout, digest)

    async def set_up(self, checkout: Checkout, digest: str) -> str | None:
        """Run `setup` in a checkout, and record under `digest` what it built. Gives its output if it fails."""
        failure = None
        if setup := self.spec.checkout_config.setup:
            scope = self._scope_in(checkout)
            result = await self.check("setup", [setup], replace(scope, cwd=scope.root))
            failure = None if result.failed is None else result.output
        await self.do(checkout.record_built, "" if failure else digest)
        return failure

    def setup_rejection(self, output: str, start: StartingPoint | None = None) -> Rejection:
        return Rejection.of_check("setup", self.spec.checkout_config.setup or "", output, start)

    async def exit(self) -> None:
        try:
            await self.do(self.isolation.capture, self.run.report.files)
        except WorkspaceError as error:
            checkout = self.isolation.work.checkout
            raise WorkspaceError(f"its work could not be stored ({error}); it is in {checkout}") from None

    # Checking and delivering

    async def deliver(self) -> Rejection | None:
        work = self.isolation.work
        if work.unresolved:
            return Rejection.of_conflict(work.unresolved, None)
        if work.obstacles:
            return Rejection(f"its work cannot land: {'; '.join(work.obstacles)}", "kept")
        # Checkouts are held only by agents at work, so there are never many more of them than slots.
        await self.do(self.isolation.release)
        try:
            if self.spec.keep:
                return await self._keep()
            if work.landed or not (work.proposal or self.spec.verify):
                return None
            return await self.lander.land(self._verify if self.spec.verify else None)
        except Conflict as conflict:
            return Rejection.of_conflict(conflict.merge.conflicts, conflict.merge)
        except WorkspaceError as error:
            return Rejection(f"its work could not land: {error}", "kept")

    async def _keep(self) -> Rejection | None:
        work = self.isolation.work
        assert work.start
        if self.spec.verify and (rejection := await self._verify(work.start)):
            return rejection
        if work.proposal:
            await self.position.gate(self._make_branch)
        return None

    async def _make_branch(self) -> bool:
        task = re.sub(r"[^\w-]+", "-", self.run.lineage[-2].name)[:60]
        await self.do(self.isolation.keep_as_branch, f"retinue/{self.run.id}-{task}")
        return True

    async def _verify(self, start: StartingPoint) -> Rejection | None:
        assert self.spec.verify
        self.isolation.work = replace(self.isolation.work, verified=False)
        async with self.checked(start, "verify", [self.spec.verify]) as (result, _):
            if result.setup:
                return self.setup_rejection(result.setup, start)
            if result.failed is not None:
                return Rejection.of_check("verify", self.spec.verify, result.output, start)
        self.isolation.work = replace(self.isolation.work, verified=True)
        return None

    @asynccontextmanager
    async def checked(
        self, start: StartingPoint, what: str, commands: Sequence[CommandLine], *, find_changes: bool = False
    ) -> AsyncIterator[tuple[CheckResult, ToolScope]]:
        """Run commands in a clean checkout of `start`, which lasts for the block."""
        checkout, setup_failure = await self._provisioned(start)
        scope = self._scope_in(checkout)
        result = CheckResult(setup=setup_failure) if setup_failure else await self.check(what, commands, scope)
        if find_changes and result == CheckResult():
            result = CheckResult(modified=tuple(await self.do(checkout.modified)))
        yield result, scope
        await self.do(self.isolation.close, checkout)

    async def prepare_repair(self, rejection: Rejection) -> None:
        if rejection.start:
            await self.do(self.isolation.start_from, rejection.start)

    # Afterwards

    async def leave(self, ending: Ending) -> None:
        if "isolation" not in vars(self) or self.run.report.work is None:
            return
        if ending.rejection and self.isolation.work.proposal:
            with suppress(WorkspaceError):  # the ref and the patch are enough to go on from
                await self.check_out_for_user()
        await uninterrupted(self._put_away(ending.rejection))
        if ending.outcome and ending.outcome.state is State.COMPLETED and not self.spec.keep:
            await uninterrupted(self._discard_absorbed())

    async def check_out_for_user(self) -> None:
        """Leave rejected work in a checkout, where the user can mend it."""
        await self._check_out(is_new=await self.begin())
        if self.spec.from_head:
            await self.exit()

    async def _put_away(self, rejection: Rejection | None) -> None:
        isolation = self.isolation
        work = isolation.work
        if work.from_head and work.proposal and not work.landed and work.branch_at != work.proposal:
            with suppress(WorkspaceError):  # the result then says that it needs recovery
                await self._make_branch()
        await self.do(partial(isolation.put_away, keep_checkout=self.run.stopped_as is State.INTERRUPTED))
        folder = self.environment.paths.kept_folder(self.run.id)
        landing = rejection.landing if rejection else "kept"
        self.run.update(**await self.do(reported, isolation, self.run.report, folder, landing))

    async def _discard_absorbed(self) -> None:
        """Discard the unlanded work of the run that this one continues. It has landed with this one's."""
        absorbed = self.isolation.work.absorbed
        continues_its_agent = self.run.agent != self.run.id
        if not (absorbed and self.spec.follows and continues_its_agent):
            return
        work = await self._proposals.present_work(self.spec.follows)
        if not (work and work.proposal) or work.is_delivered or work.obstacles or work.unresolved:
            return
        later_changes = await self.do(self.isolation.repository.source.changes, absorbed, work.proposal)
        if later_changes or work.strays:
            self.run.note(f"{work.checkout} holds something that this task did not take in, so it was kept")
        else:
            await self._proposals.discard_task(self.spec.follows)
