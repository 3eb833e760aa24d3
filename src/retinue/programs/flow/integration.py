"""Where a unit works, and how its commits reach the user's branch: rebased, validated, reviewed, fast-forwarded."""

import asyncio
import json
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from retinue.agent.protocol import Executor, Link
from retinue.errors import WorkspaceError
from retinue.runner.checks import CheckRunner, as_typed
from retinue.runner.runner import TaskRunner
from retinue.runner.workplaces.base import Ending, Rejection, Workplace
from retinue.runner.workplaces.isolated import IsolatedWorkplace
from retinue.runs.admission import Admission
from retinue.runs.run import Run
from retinue.specs.runs import Draft
from retinue.specs.units import FlowOptions
from retinue.steps import uninterrupted
from retinue.texts import Texts, clip
from retinue.tools.scope import ToolScope
from retinue.types import State
from retinue.work_types import CommandLine, StartingPoint
from retinue.workspace.mainline import Mainline, MainlineMoved

prompts = Texts("programs/prompts.md")
_MOST_REBASES = 5
_EVIDENCE_CHARS = 6000


class UnitWorkplace(Workplace):
    """An isolated workplace, here or on a worker, whose work is integrated as commits and not landed as files."""

    def __init__(
        self,
        isolated: IsolatedWorkplace,
        checks: CheckRunner,
        integration: "Integration",
        all_ready: asyncio.Event,
        tell_flow: Callable[[], None],
    ) -> None:
        super().__init__(isolated.run, isolated.environment, checks)
        self.position = isolated.position
        self.is_ready = False
        self.is_implemented = False
        # What went wrong was not the implementer's doing, so no repair could help.
        self.is_broken = False
        self._isolated = isolated
        self._integration = integration
        self._all_ready = all_ready
        self._tell_flow = tell_flow

    def give_turn(self) -> None:
        assert self.position.turn
        self.position.turn.set()

    async def before_slot(self) -> None:
        """Make the checkout, and wait until every unit has one."""
        if self.run.report.work is None or self.run.report.work.start is None:
            await self.enter()
        self.is_ready = True
        self._tell_flow()
        await self._all_ready.wait()

    async def enter(self) -> ToolScope:
        return await self._isolated.enter()

    async def executor(self, link: Link) -> Executor:
        return await self._isolated.executor(link)

    async def exit(self) -> None:
        await self._isolated.exit()

    async def deliver(self) -> Rejection | None:
        work = self._isolated.isolation.work
        if work.obstacles:
            return Rejection(f"its work cannot be merged: {'; '.join(work.obstacles)}", "kept")
        if work.dirty or not work.commits:
            return Rejection("it left changes uncommitted" if work.dirty else "it made no commit", "kept")
        await self._isolated.do(self._isolated.isolation.release)
        self.is_implemented = True
        self._tell_flow()
        try:
            async with self.position.turn_to_land(self.run):
                return await self._integration.run()
        except WorkspaceError as error:
            self.is_broken = True
            return Rejection(str(error), "kept")

    async def leave(self, ending: Ending) -> None:
        work = self.run.report.work
        if work and work.checkout_dir and not work.captured and not self.run.scope:
            await uninterrupted(self.exit())  # its checkout was made, and its implementer never started
        await self._isolated.leave(ending)


class Integration:
    def __init__(
        self, workplace: IsolatedWorkplace, options: FlowOptions, admission: Admission, runner: TaskRunner
    ) -> None:
        self._workplace = workplace
        self._task = workplace.run
        self._options = options
        self._unit = options.units[workplace.run.name]
        self._admission = admission
        self._runner = runner

    async def run(self) -> Rejection | None:
        workplace = self._workplace
        isolation = workplace.isolation
        mainline = Mainline(isolation.repository.source)
        work = isolation.work
        was_merged: bool = work.passed is not None and await workplace.do(mainline.contains, work.passed)
        if was_merged:  # just before a crash
            await workplace.do(isolation.record_merged, work.base, work.passed)
            return None
        for _ in range(_MOST_REBASES):
            base, tip = await workplace.lander.when_tree_is_free(partial(self._rebased, mainline))
            if rejection := await self._check(base, tip):
                return rejection
            try:
                await self._merge(mainline, base, tip)
            except MainlineMoved:
                continue
            return None
        raise WorkspaceError("the branch kept moving while this unit was validated")

    def _rebased(self, mainline: Mainline) -> tuple[str, str]:
        isolation = self._workplace.isolation
        isolation.repository.source.check_no_operation()
        base = isolation.repository.source.head()
        assert base
        tip = mainline.rebase(*isolation.work.commits_of_change, base)
        if tip != base:
            isolation.move_to(base, tip)
        return base, tip

    async def _merge(self, mainline: Mainline, base: str, tip: str) -> None:
        workplace = self._workplace
        isolation = workplace.isolation
        if base == tip:
            self._task.note("no-op: the branch already has its changes")
            await workplace.do(isolation.record_merged, base, tip)
            return
        branch = isolation.work.branch
        workplace.change_work(passed=tip)
        warning = await workplace.lander.when_tree_is_free(partial(self._fast_forward, mainline, base, tip))
        merged = f"merged {base[:12]}..{tip}"
        self._task.note(f"{merged}; Git warned: {warning}" if warning else merged)
        if branch and await workplace.do(isolation.repository.source.resolve, f"refs/heads/{branch}"):
            self._task.note(f"the branch {branch} is in use or has moved, so it was left")

    def _fast_forward(self, mainline: Mainline, base: str, tip: str) -> str | None:
        isolation = self._workplace.isolation
        isolation.publish()
        with isolation.repository.journal.locked():
            warning = mainline.fast_forward(self._options.branch, base, tip)
        isolation.record_merged(base, tip)
        return warning

    async def _check(self, base: str, tip: str) -> Rejection | None:
        """Validate and review in a clean checkout of `tip`, so that what passes is exactly what is merged."""
        commands: list[CommandLine] = [command.argv for command in self._unit.validation]
        if self._task.spec.verify:
            commands.append(self._task.spec.verify)
        checking = self._workplace.checked(StartingPoint(base, tip, tip), "validation", commands, find_changes=True)
        async with checking as (result, scope):
            if result.setup:
                raise WorkspaceError(self._workplace.setup_rejection(result.setup).reason)
            if result.failed is not None:
                command = as_typed(commands[result.failed])
                return Rejection(f"validation failed: `{command}`\n{result.output[-_EVIDENCE_CHARS:]}", "rejected")
            if changed := ", ".join(result.modified[:20]):
                return Rejection(f"validation changed {changed}, so it did not check what was committed", "rejected")
            self._task.scope = scope
            return await self._review(base, tip) if self._unit.review and base != tip else None

    async def _review(self, base: str, tip: str) -> Rejection | None:
        reviewer = await self._reviewer(base, tip)
        self._task.enter(State.WAITING, "review")
        self._runner.spawn([reviewer])
        try:
            await reviewer.wait()
        finally:
            await self._task.end_children()
        if reviewer.state is not State.COMPLETED:
            raise WorkspaceError(f"the reviewer is {reviewer.state}: {reviewer.reason}")
        findings = reviewer.report.output.strip()
        if findings == "PASS":
            return None
        return Rejection(f"the reviewer's findings:\n{clip(findings, _EVIDENCE_CHARS)}", "rejected")

    async def _reviewer(self, base: str, tip: str) -> Run:
        """The run that reviews this tip: a new one, or one that was interrupted."""
        task = self._task
        name = f"review-{tip[:12]}"
        if task.name in self._options.repaired:
            name += "-repair"
        task.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        patch = task.folder / f"{name}.patch"
        patch.write_bytes(await self._workplace.do(self._workplace.isolation.patch))
        if earlier := next((child for child in task.children if child.name == name), None):
            return earlier
        packet = json.dumps({"base": base, "tip": tip, "patchPath": None if task.spec.queue else str(patch)})
        prompt = prompts("flow_review", packet=packet, task=self._unit.task, criterion=self._unit.review)
        spec = replace(self._options.reviewers[task.name], prompt=prompt)
        [reviewer] = self._admission.admit_children(task, [Draft.of_agent(name, f"review: {task.draft.title}", spec)])
        return reviewer
