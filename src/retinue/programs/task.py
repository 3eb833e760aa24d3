"""One task from start to finish: the agent works, its work is checked and delivered, and a setback goes back to it."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from retinue.agent.protocol import prompts
from retinue.engine.run import Run
from retinue.engine.session import Session
from retinue.engine.slot import Slot
from retinue.engine.specs import Budget
from retinue.engine.workplace import Setback, Workplace
from retinue.messages import UserMessage
from retinue.processes.pipes import uninterrupted
from retinue.texts import clip
from retinue.types import Outcome, State

if TYPE_CHECKING:
    from retinue.engine.isolated_place import Referee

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


async def do_task(task: Run, context: Context, referee: "Referee | None" = None) -> Outcome:
    if task.job.claims:
        await context.turn.wait()
    place = _workplace(task, context, referee)
    slot = Slot(task)
    session = Session(task, place, slot)
    outcome: Outcome | None = None
    setback: Setback | None = None
    try:
        while True:
            outcome = setback = None
            landed = task.report.work is not None and task.report.work.landed
            if landed and (outcome := session.conclusion()):  # just before a crash
                return outcome
            try:
                await slot.take()
                result = await _converse(session, place, context)
            finally:
                slot.give_up()
            if result.state is not State.COMPLETED:
                return (outcome := result)
            task.update(output=result.output, data=result.data)
            if not (setback := await place.deliver()):
                return (outcome := result)
            await place.prepare_repair(setback)
            if not setback.feedback or task.report.repairs >= task.job.repairs:
                return (outcome := replace(result, state=State.FAILED, reason=setback.reason))
            session.tell(UserMessage(setback.feedback, "renewal"), repairs=task.report.repairs + 1)
            task.note(f"sent back for repair: {setback.reason.splitlines()[0]}")
            task.enter(State.WAITING, "a slot for the repair")
    finally:
        try:
            await place.leave(outcome, setback)
        except asyncio.CancelledError:
            if outcome is None:  # otherwise the stop came too late to change anything
                raise


async def _converse(session: Session, place: Workplace, context: Context) -> Outcome:
    task = session.run
    opening = None
    if not session.has_begun:
        if reason := task.over_budget(Budget.stops_starting):
            return Outcome(State.SKIPPED, reason)
        opening = UserMessage(_opening(task, context))
    task.enter(State.RUNNING)
    site = await place.enter()
    try:
        return await session.converse(site, opening)
    finally:
        await uninterrupted(place.exit())


def _workplace(task: Run, context: Context, referee: "Referee | None") -> Workplace:
    match task.job.workspace:
        case "shared":
            return Workplace(task)
        case "scratch":
            from retinue.engine.scratch_place import ScratchPlace

            return ScratchPlace(task)
        case "isolated":
            from retinue.engine.isolated_place import IsolatedPlace

            earlier = [need.report for need in context.needs]
            earlier += [task.engine.store.runs.report(task.job.follows)] if task.job.follows else []
            after = [report.work for report in earlier if report.work] if earlier or context.is_late else None
            return IsolatedPlace(task, after, partial(context.turn_to_land, task), referee)


def _opening(task: Run, context: Context) -> str:
    terms = task.root.program.terms
    parts = [prompts("brief", brief=terms.brief.strip())] if terms.brief else []
    if terms.chain and not context.is_late:
        previous = "".join(map(_result_of, context.needs))
        return "\n\n".join([*parts, task.job.prompt.replace("{previous}", previous)]).strip() or prompts("empty_step")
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
    return "\n\n".join(parts)


def _result_of(task: Run) -> str:
    return task.report.output if task.report.data is None else msgspec.json.encode(task.report.data).decode()
