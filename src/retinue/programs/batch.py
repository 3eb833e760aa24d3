"""A batch: tasks that run in parallel, as far as their dependencies allow."""

import heapq
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

import msgspec
from msgspec import Struct

from retinue.agent.protocol import prompts
from retinue.documents import blamed_on, convert
from retinue.engine.engine import Engine
from retinue.engine.preparation import Preparation
from retinue.engine.run import Run
from retinue.engine.session import Session
from retinue.engine.specs import Budget, Draft, Job, Program
from retinue.errors import RetinueError, unknown
from retinue.messages import UserMessage
from retinue.texts import clip, well_formed
from retinue.types import Outcome, State, Task

MAX_TASKS = 10_000
# For all of a task's dependencies together.
_RESULT_CHARS = 100_000
# A batch takes the first of these states that any of its tasks has.
_WORST_FIRST = (State.INTERRUPTED, State.FAILED, State.CANCELLED, State.PARTIAL, State.SKIPPED)


class Options(Struct, frozen=True, omit_defaults=True):
    brief: str | None = None


def draft_batch(engine: Engine, tasks: Sequence[Task], options: Options, budget: Budget) -> Draft:
    """Check the whole batch. Nothing is stored or started."""
    if not 0 < len(tasks) <= MAX_TASKS:
        raise RetinueError(f"a batch takes from 1 to {MAX_TASKS:,} tasks, not {len(tasks):,}")
    budget = convert(msgspec.structs.asdict(budget), Budget)
    preparation, drafts = Preparation(engine), dict[str, Draft]()
    for number, task in enumerate(tasks, 1):
        if not isinstance(task, Task):
            raise RetinueError(f"task {number} is a {type(task).__name__}; wrap it in Task(...)")
        name = f"task-{number}" if task.id is None else task.id
        if not (isinstance(name, str) and re.fullmatch(r"[^/]{1,100}", name) and name.isprintable()):
            raise RetinueError(f"task {number} has the id {name!r}; use 1 to 100 printable characters, without /")
        if name in drafts:
            raise RetinueError(f'two tasks have the id "{name}"; give each its own')
        with blamed_on(name):
            drafts[name] = preparation.draft(task, name)
    task_order({name: _job(draft).depends_on for name, draft in drafts.items()})
    first = next(iter(drafts.values()))
    return Draft(
        kind="batch",
        name="batch",
        title=first.title + (f" (and {len(drafts) - 1} more)" if len(drafts) > 1 else ""),
        cwd=str(engine.places.project.cwd),
        spec=Program(budget=budget, options=msgspec.to_builtins(Options(options.brief and well_formed(options.brief)))),
        children=tuple(drafts.values()),
        notes=preparation.notes,
    )


def task_order(needs: Mapping[str, Sequence[str]]) -> list[str]:
    """Input order, except that each task comes after those it depends on."""
    names = list(needs)
    dependents: dict[str, list[int]] = {name: [] for name in names}
    for position, name in enumerate(names):
        for need in needs[name]:
            if need not in needs:
                raise RetinueError(f"{name}: unknown dependency: {unknown('task', need, names)}")
            dependents[need].append(position)
    waiting = [len(needs[name]) for name in names]
    ready, order = [position for position, count in enumerate(waiting) if not count], []
    while ready:
        order.append(name := names[heapq.heappop(ready)])
        for position in dependents[name]:
            waiting[position] -= 1
            if not waiting[position]:
                heapq.heappush(ready, position)
    if stuck := {name: None for name, count in zip(names, waiting, strict=True) if count}:
        raise RetinueError(f"the dependencies form a cycle: {' -> '.join(_cycle(needs, stuck))}; remove one of them")
    return order


def _cycle(needs: Mapping[str, Sequence[str]], stuck: dict[str, None]) -> list[str]:
    seen: dict[str, int] = {}
    name = next(iter(stuck))
    while name not in seen:
        seen[name] = len(seen)
        name = next(need for need in needs[name] if need in stuck)
    return [*list(seen)[seen[name] :], name]


async def run_batch(batch: Run) -> Outcome:
    assert isinstance(batch.draft.spec, Program)
    options = msgspec.convert(batch.draft.spec.options, Options)
    batch.enter(State.RUNNING)
    tasks = {task.name: task for task in batch.children}
    needs = {name: _job(task.draft).depends_on for name, task in tasks.items()}
    for name in task_order(needs):
        tasks[name].start(partial(_run_task, options=options, needs=[tasks[need] for need in needs[name]]))
    for task in batch.children:
        await task.wait()
    return _summary(batch.children)


async def _run_task(task: Run, options: Options, needs: list[Run]) -> Outcome:
    for need in needs:
        await need.wait()
        if need.state is State.INTERRUPTED:
            return Outcome(State.INTERRUPTED, f"its dependency {need.name} was interrupted")
        if need.state is not State.COMPLETED:
            cause = task.over_budget(Budget.stops_starting) if need.state is State.SKIPPED else None
            return Outcome(
                State.SKIPPED, f"its dependency {need.name} is {need.state}" + (f": {cause}" if cause else "")
            )
    session = Session(task)
    async with session.slot():
        if reason := task.over_budget(Budget.stops_starting):
            return Outcome(State.SKIPPED, reason)
        return await session.converse(UserMessage(_opening(task, options, needs)))


def _opening(task: Run, options: Options, needs: list[Run]) -> str:
    parts = [prompts("brief", brief=options.brief.strip())] if options.brief else []
    parts.append(_job(task.draft).prompt)
    for need in needs:
        report = need.report
        result = report.output if report.data is None else msgspec.json.encode(report.data).decode()
        if len(result) > (share := _RESULT_CHARS // len(needs)):
            path = task.engine.places.run_folder(task.agent or task.id) / f"result-{need.id}.txt"
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.write_text(result, "utf-8")
            result = f"{clip(result, share)}\n[The whole result is in {path} ]"
        if report.files:
            result += f"\n\nFiles changed: {clip(', '.join(report.files), 2000)}"
        parts.append(prompts("dependency", id=need.name, result=result))
    return "\n\n".join(parts)


def _summary(tasks: list[Run]) -> Outcome:
    counts = Counter(task.state for task in tasks)
    worst = next((state for state in _WORST_FIRST if counts[state]), None)
    if worst is None:
        return Outcome(State.COMPLETED)
    first = next(task for task in tasks if task.state is worst)
    tally = ", ".join(f"{counts[state]} {state}" for state in (State.COMPLETED, *_WORST_FIRST) if counts[state])
    reason = first.reason if len(tasks) == 1 else f"{tally}; {first.name}: {first.reason}"
    return Outcome(State.PARTIAL if worst is State.SKIPPED else worst, reason)


def _job(draft: Draft) -> Job:
    assert isinstance(draft.spec, Job)
    return draft.spec
