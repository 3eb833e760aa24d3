"""One task from start to finish: the agent works, its work is checked and delivered, and a setback goes back to it."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, nullcontext
from functools import partial
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from retinue.agent.protocol import prompts
from retinue.messages import UserMessage
from retinue.prepare.preparer import Preparation
from retinue.runner.link import AgentLink
from retinue.runner.workplaces.base import Rejection, Workplace
from retinue.runner.workplaces.inherited import InheritedWorkplace
from retinue.runner.workplaces.shared import SharedWorkplace
from retinue.runs.admission import redraft
from retinue.runs.run import Run
from retinue.runs.slot import Slot
from retinue.specs.runs import Budget
from retinue.steps import uninterrupted
from retinue.store.runs import Report
from retinue.texts import clip
from retinue.types import Limits, Outcome, State, Task

if TYPE_CHECKING:
    from retinue.runner.workplaces.isolated import LandingGate

# For all of a task's dependencies together.
_RESULT_CHARS = 100_000


class Context(Struct, frozen=True):
    """A task's place in its batch."""

    needs: Sequence[Run]
    # Set when every earlier writer to its tree has settled.
    turn: asyncio.Event
    # It joined a tree that was already at work.
    is_late: bool = False
    # Held while it is verified and landed, so that no other landing makes that check stale.
    landing: AbstractAsyncContextManager[object] = field(default_factory=nullcontext)

    @asynccontextmanager
    async def turn_to_land(self, task: Run) -> AsyncIterator[None]:
        if not self.turn.is_set() or self.is_late:
            task.enter(State.WAITING, "earlier tasks land first")
        await self.turn.wait()
        async with self.landing:
            yield


async def do_task(task: Run, context: Context, referee: "LandingGate | None" = None) -> Outcome:
    if task.job.claims:
        await context.turn.wait()
    with closing(Slot(task)) as slot:
        if task.draft.prepare or task.job.late:
            await slot.take()
            await _prepare_late(task)
        return await work_in(workplace(task, context, referee), context, slot)


async def _prepare_late(task: Run) -> None:
    if task.draft.prepare:
        wanted = await task.draft.prepare()
    else:
        fields = task.job.late or {}
        wanted = replace(Task(**fields), limits=Limits(**fields["limits"]))
    preparation = Preparation(task.engine, replace(task.root.program.terms, late=False))
    redraft(task, preparation.draft(wanted, task.name))
    for note in preparation.notes:
        task.root.note(note)


async def work_in(place: Workplace, context: Context, slot: Slot) -> Outcome:
    task = place.run
    session = AgentLink(task, place, slot)
    if task.member:
        from retinue.programs.team.child import Child

        session.team = Child(session).call
    outcome: Outcome | None = None
    rejection: Rejection | None = None
    try:
        await place.before_slot()
        if task.report.work and task.report.work.missing:
            await _land_missing(task)
        while True:
            outcome = rejection = None
            work = task.report.work
            if work and work.landed and not work.shared and (outcome := session.conclusion()):  # just before a crash
                return outcome
            try:
                await slot.take()
                result = await _converse(session, place, context)
            finally:
                slot.close()
            if result.state is not State.COMPLETED:
                return (outcome := result)
            task.update(output=result.output, data=result.data)
            if not (rejection := await place.deliver()):
                return (outcome := result)
            await place.prepare_repair(rejection)
            if not rejection.feedback or task.report.repairs >= task.job.repairs:
                return (outcome := replace(result, state=State.FAILED, reason=rejection.reason))
            session.tell(UserMessage(rejection.feedback, "renewal"), repairs=task.report.repairs + 1)
            task.note(f"sent back for repair: {rejection.reason.splitlines()[0]}")
            task.enter(State.WAITING, "a slot for the repair")
    finally:
        try:
            await place.leave(outcome, rejection)
        except asyncio.CancelledError:
            if outcome is None:  # otherwise the stop came too late to change anything
                raise


async def _land_missing(task: Run) -> None:
    """For a task that is resumed because its work landed, and then went missing."""
    from retinue.upkeep.proposals import Proposals

    await Proposals(task.engine, task.engine.store.runs.get(task.id)).land_missing()
    task.report = task.engine.store.runs.report(task.id)


async def _converse(session: AgentLink, place: Workplace, context: Context) -> Outcome:
    task = session.run
    opening = None
    if not session.has_begun:
        if reason := task.over_budget(Budget.stops_starting):
            return Outcome(State.SKIPPED, reason)
        opening = UserMessage(_opening(task, context))
    task.enter(State.RUNNING)
    task.scope = await place.enter()
    try:
        if task.job.permissions and task.children:  # it has been resumed
            from retinue.programs.batch import start_late

            start_late(task.children)
        return await session.converse(task.scope, opening)
    finally:
        await uninterrupted(_vacate(place))


async def _vacate(place: Workplace) -> None:
    if place.job.permissions:  # its jobs may be at work in the same files
        place.run.scope = None
        await place.run.end_children()
    await place.run.while_at_work.aclose()
    await place.exit()


def workplace(task: Run, context: Context, referee: "LandingGate | None") -> Workplace:
    if task.job.borrows:
        return InheritedWorkplace(task)
    match task.job.workspace:
        case "shared":
            return SharedWorkplace(task)
        case "scratch":
            from retinue.runner.workplaces.scratch import ScratchWorkplace

            return ScratchWorkplace(task)
        case "isolated":
            from retinue.runner.workplaces.isolated import IsolatedWorkplace

            is_independent = not (context.needs or context.is_late or task.job.follows)
            after = None if is_independent else [need.report.work for need in context.needs if need.report.work]
            return IsolatedWorkplace(task, after, partial(context.turn_to_land, task), referee)


def _opening(task: Run, context: Context) -> str:
    terms = task.root.program.terms
    parts = [prompts("brief", brief=terms.brief.strip())] if terms.brief and not task.job.is_offspring else []
    if terms.chain and not context.is_late:
        previous = "".join(map(_result_of, context.needs))
        return "\n\n".join([*parts, task.job.prompt.replace("{previous}", previous)]).strip() or prompts("empty_step")
    if task.job.follows and _was_taken_back(task.engine.store.runs.report(task.job.follows)):
        parts.append(prompts("taken_back"))
    parts.append(task.job.prompt)
    for need in context.needs:
        report, result = need.report, _result_of(need)
        if len(result) > (share := _RESULT_CHARS // len(context.needs)):
            task.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (path := task.folder / f"result-{need.id}.txt").write_text(result, "utf-8")
            result = f"{clip(result, share)}\n[The whole result is in {path} ]"
        if report.files:
            fate = f" (on the branch {report.work.branch})" if report.work and report.work.branch else ""
            fate = " (in a copy that was discarded)" if report.landing == "discarded" else fate
            result += f"\n\nFiles changed{fate}: {clip(', '.join(report.files), 2000)}"
        parts.append(prompts("dependency", id=need.name, result=result))
    parts += [prompts("owns_todo", id=task.job.todo)] * bool(task.job.todo)
    if "hub" in task.job.team and not task.job.follows:
        from retinue.programs.team.child import introduction

        parts.append(introduction(task))
    return "\n\n".join(parts)


def _was_taken_back(report: Report) -> bool:
    return report.work is not None and report.work.undone


def _result_of(task: Run) -> str:
    return task.report.output if task.report.data is None else msgspec.json.encode(task.report.data).decode()
