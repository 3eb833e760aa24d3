"""Where a unit works, and how its commits reach the user's branch: rebased, validated, reviewed, fast-forwarded."""

import asyncio
import json
from functools import partial

from msgspec.structs import replace

from retinue.agent.protocol import prompts
from retinue.errors import WorkspaceError
from retinue.programs.batch import start_late
from retinue.runner.runner import Context
from retinue.runner.workplaces.base import Rejection, as_typed
from retinue.runner.workplaces.isolated import IsolatedWorkplace
from retinue.runs.admission import admit_children
from retinue.runs.run import Run
from retinue.specs.runs import Draft
from retinue.specs.units import FlowOptions
from retinue.steps import uninterrupted
from retinue.texts import clip
from retinue.types import Outcome, State
from retinue.work_types import CommandLine, StartingPoint
from retinue.workspace.mainline import Mainline, MainlineMoved

_MOST_REBASES = 5
_EVIDENCE_CHARS = 6000


class UnitWorkplace(IsolatedWorkplace):
    def __init__(self, run: Run, order: FlowOptions, all_ready: asyncio.Event) -> None:
        self.context = Context([], asyncio.Event())
        super().__init__(run, None, partial(self.context.turn_to_land, run), None)
        self.is_ready = self.is_implemented = False
        # What went wrong was not the implementer's doing, so no repair could help.
        self.is_broken = False
        self._order = order
        self._unit = order.units[run.name]
        self._all_ready = all_ready

    async def before_slot(self) -> None:
        if self.run.report.work is None or self.run.report.work.start is None:
            await self.enter()
        self.is_ready = True
        self.engine.changes.notify()
        await self._all_ready.wait()

    async def leave(self, outcome: Outcome | None, rejection: Rejection | None) -> None:
        if (work := self.run.report.work) and work.checkout_dir and not work.captured and not self.run.scope:
            await uninterrupted(self.exit())  # its checkout was made, and its implementer never started
        await super().leave(outcome, rejection)

    async def deliver(self) -> Rejection | None:
        work = self.isolation.work
        if work.obstacles:
            return Rejection(f"its work cannot be merged: {'; '.join(work.obstacles)}", "kept")
        if work.dirty or not work.commits:
            return Rejection("it left changes uncommitted" if work.dirty else "it made no commit", "kept")
        await self._do(self.isolation.release)
        self.is_implemented = True
        self.engine.changes.notify()
        try:
            async with self._turn():
                return await self._integrate()
        except WorkspaceError as error:
            self.is_broken = True
            return Rejection(str(error), "kept")

    async def _integrate(self) -> Rejection | None:
        isolation, mainline = self.isolation, Mainline(self.isolation.project.source)
        work = isolation.work
        was_merged: bool = work.passed is not None and await self._do(mainline.contains, work.passed)
        if was_merged:  # just before a crash
            await self._do(isolation.record_merged, work.base, work.passed)
            return None
        for _ in range(_MOST_REBASES):
            base, tip = await self._when_free(partial(self._rebased, mainline))
            if rejection := await self._check(base, tip):
                return rejection
            if base == tip:
                self.run.note("no-op: the branch already has its changes")
                await self._do(isolation.record_merged, base, tip)
                return None
            isolation.work = replace(isolation.work, passed=tip)
            self.run.update(work=isolation.work)
            try:
                complaint = await self._when_free(partial(self._fast_forward, mainline, base, tip))
            except MainlineMoved:
                continue
            self.run.note(f"merged {base[:12]}..{tip}" + f"; Git warned: {complaint}" * bool(complaint))
            if work.branch and await self._do(isolation.project.source.resolve, f"refs/heads/{work.branch}"):
                self.run.note(f"the branch {work.branch} is in use or has moved, so it was left")
            return None
        raise WorkspaceError("the branch kept moving while this unit was validated")

    def _rebased(self, mainline: Mainline) -> tuple[str, str]:
        self.isolation.project.source.check_no_operation()
        work, base = self.isolation.work, self.isolation.project.source.head()
        assert work.base and work.proposal and base
        if (tip := mainline.rebase(work.base, work.proposal, base)) != base:
            self.isolation.move_to(base, tip)
        return base, tip

    def _fast_forward(self, mainline: Mainline, base: str, tip: str) -> str | None:
        self.isolation.publish()
        with self.isolation.project.journal.locked():
            complaint = mainline.fast_forward(self._order.branch, base, tip)
        self.isolation.record_merged(base, tip)
        return complaint

    async def _check(self, base: str, tip: str) -> Rejection | None:
        """This uses a clean checkout of `tip`, so what passes is exactly what is merged."""
        commands: list[CommandLine] = [command.argv for command in self._unit.validation]
        commands += [self.job.verify] if self.job.verify else []
        async with self._checked(StartingPoint(base, tip, tip), "validation", commands, untouched=True) as (
            checked,
            scope,
        ):
            if checked.setup:
                raise WorkspaceError(self._setup_failed(checked.setup).reason)
            if checked.failed is not None:
                command, output = as_typed(commands[checked.failed]), checked.output[-_EVIDENCE_CHARS:]
                return Rejection(f"validation failed: `{command}`\n{output}", "rejected")
            if changed := ", ".join(checked.modified[:20]):
                return Rejection(f"validation changed {changed}, so it did not check what was committed", "rejected")
            self.run.scope = scope
            return await self._review(base, tip) if self._unit.review and base != tip else None

    async def _review(self, base: str, tip: str) -> Rejection | None:
        run, name = self.run, f"review-{tip[:12]}" + "-repair" * (self.run.name in self._order.repaired)
        run.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (patch := run.folder / f"{name}.patch").write_bytes(await self._do(self.isolation.patch))
        if (reviewer := next((child for child in run.children if child.name == name), None)) is None:
            packet = json.dumps({"base": base, "tip": tip, "patchPath": None if self.job.queue else str(patch)})
            prompt = prompts("flow_review", packet=packet, task=self._unit.task, criterion=self._unit.review)
            job = replace(self._order.reviewers[run.name], prompt=prompt)
            [reviewer] = admit_children(
                run, [Draft(kind="agent", name=name, title=f"review: {run.draft.title}", cwd=job.cwd, spec=job)]
            )
        run.enter(State.WAITING, "review")
        start_late([reviewer])
        try:
            await reviewer.wait()
        finally:
            await run.end_children()
        if reviewer.state is not State.COMPLETED:
            raise WorkspaceError(f"the reviewer is {reviewer.state}: {reviewer.reason}")
        findings = reviewer.report.output.strip()
        return (
            None
            if findings == "PASS"
            else Rejection(f"the reviewer's findings:\n{clip(findings, _EVIDENCE_CHARS)}", "rejected")
        )
