"""Several agents try one task. The first whose changes pass lands, and the rest are cancelled."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from retinue.errors import RetinueError
from retinue.prepare.preparer import Preparation
from retinue.records.results import chosen
from retinue.runner.runner import Context, do_task
from retinue.runs.run import Run
from retinue.specs.runs import Draft, ProgramSpec
from retinue.types import Outcome, State, Task

MAX_ATTEMPTS = 32


def draft_attempts(preparation: Preparation, task: Task, name: str) -> Draft:
    assert task.attempts is not None
    if not isinstance(task.attempts, int | list | tuple):
        raise RetinueError("attempts is a number, or a list with a model for each")
    count = task.attempts if isinstance(task.attempts, int) else len(task.attempts)
    if not 1 <= count <= MAX_ATTEMPTS:
        raise RetinueError(f"attempts must be from 1 to {MAX_ATTEMPTS}, not {count}")
    models = [task.model] * count if isinstance(task.attempts, int) else list(task.attempts)
    # An entry may name an agent, so that other vendors' agents can race.
    tasks = [
        replace(task, agent=each)
        if each and each != task.model and preparation.is_agent(each)
        else replace(task, model=each)
        for each in models
    ]
    if count == 1:
        return preparation.draft(tasks[0], name)
    if task.workspace not in (None, "isolated") or task.resume_from or task.session_id or task.todo:
        raise RetinueError(
            "each attempt needs a new agent and its own checkout; use the isolated workspace, or one attempt"
        )
    tasks = [replace(each, workspace="isolated") for each in tasks]
    drafts = tuple(preparation.draft(each, f"attempt-{number}") for number, each in enumerate(tasks, 1))
    first = drafts[0]
    return Draft(
        kind="attempts",
        name=name,
        title=first.title,
        cwd=first.cwd,
        spec=ProgramSpec(),
        children=drafts,
        output_type=first.output_type,
    )


async def run_attempts(task: Run, context: Context) -> Outcome:
    task.enter(State.RUNNING)
    task.set_paused(task.paused)
    one_at_a_time = asyncio.Lock()

    def crown(winner: Run) -> None:
        for other in task.children:
            if other is not winner:
                other.stop(State.CANCELLED, f"{winner.name} passed first")

    async def referee(attempt: Run, step: Callable[[], Awaitable[bool]]) -> bool:
        async with one_at_a_time:
            if won := await step():
                crown(attempt)
            return won

    for attempt in task.children:
        if _has_won(attempt):  # before a crash
            crown(attempt)
    for attempt in task.children:
        attempt.start(partial(do_task, context=context, referee=partial(referee, attempt)))
    for attempt in task.children:
        await attempt.wait()
    return await _verdict(task)


def _has_won(attempt: Run) -> bool:
    work = attempt.report.work
    return work is not None and (work.landed or work.branch is not None)


async def _verdict(task: Run) -> Outcome:
    from retinue.upkeep.proposals import Proposals

    engine, runs = task.engine, task.engine.store.runs
    best_id = chosen(engine.store, runs.get(task.id)).id
    best = next(attempt for attempt in task.children if attempt.id == best_id)
    if _has_won(best):
        for other in task.children:
            if other is not best:
                await Proposals(engine, runs.get(other.id)).discard()
    task.update(files=best.report.files, landing=best.report.landing, work=best.report.work)
    task.note("; ".join(f"{each.name} on {runs.get(each.id).model}: {each.state}" for each in task.children))
    reason = best.reason and f"no attempt passed; {best.name}: {best.reason}"
    return Outcome(best.state, reason, best.report.output, best.report.data)
