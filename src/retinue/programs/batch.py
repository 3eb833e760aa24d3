"""A batch: tasks that run in parallel, as far as their dependencies and their working tree allow."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from retinue.documents import blamed_on, convert
from retinue.engine.engine import Engine
from retinue.engine.ordering import task_order
from retinue.engine.preparation import Preparation
from retinue.engine.run import Run
from retinue.engine.specs import Budget, Draft, Job, Program
from retinue.engine.terms import Terms
from retinue.errors import RetinueError
from retinue.programs.attempts import draft_attempts, run_attempts
from retinue.programs.task import Context, do_task
from retinue.store.runs import Record
from retinue.texts import well_formed
from retinue.types import Outcome, State, Task

MAX_TASKS = 10_000
# A batch takes the first of these states that any of its tasks has.
_WORST_FIRST = (State.INTERRUPTED, State.FAILED, State.CANCELLED, State.PARTIAL, State.SKIPPED)
_TAKING_TURNS = "these tasks can write to one tree, so they take turns; the isolated workspace would run them together"


def draft_batch(engine: Engine, tasks: Sequence[Task], terms: Terms, budget: Budget) -> Draft:
    """Check the whole batch. Nothing is stored or started."""
    if not 0 < len(tasks) <= MAX_TASKS:
        raise RetinueError(f"a batch takes from 1 to {MAX_TASKS:,} tasks, not {len(tasks):,}")
    budget, terms = convert(msgspec.structs.asdict(budget), Budget), convert(msgspec.to_builtins(terms), Terms)
    preparation, drafts = Preparation(engine, terms), dict[str, Draft]()
    for number, task in enumerate(tasks, 1):
        name = _name_of(task, number)
        if name in drafts:
            raise RetinueError(f'two tasks have the id "{name}"; give each its own')
        task = replace(task, workspace=task.workspace or terms.workspace)
        with blamed_on(name):
            drafts[name] = (
                preparation.draft(task, name) if task.attempts is None else draft_attempts(preparation, task, name)
            )
    jobs = {name: _job(draft) for name, draft in drafts.items()}
    task_order({name: job.depends_on for name, job in jobs.items()})
    writers = Counter(job.root for job in jobs.values() if job.claims and not job.depends_on)
    first = next(iter(drafts.values()))
    return Draft(
        kind="batch",
        name="batch",
        title=first.title + (f" (and {len(drafts) - 1} more)" if len(drafts) > 1 else ""),
        cwd=str(engine.places.project.cwd),
        spec=Program(
            budget=budget,
            terms=replace(terms, brief=terms.brief and well_formed(terms.brief)),
            max_concurrent=engine.overrides.get("max_concurrent"),
        ),
        children=tuple(drafts.values()),
        notes=preparation.notes + (_TAKING_TURNS,) * any(count > 1 for count in writers.values()),
    )


def _name_of(task: Task, number: int) -> str:
    if not isinstance(task, Task):
        raise RetinueError(f"task {number} is a {type(task).__name__}; wrap it in Task(...)")
    name = f"task-{number}" if task.id is None else task.id
    if not (isinstance(name, str) and re.fullmatch(r"[^/]{1,100}", name) and name.isprintable()):
        raise RetinueError(f"task {number} has the id {name!r}; use 1 to 100 printable characters, without /")
    return name


async def run_batch(batch: Run) -> Outcome:
    assert isinstance(batch.draft.spec, Program)
    batch.enter(State.RUNNING)
    batch.set_paused(batch.paused)
    tasks = {task.name: task for task in batch.children}
    jobs = {name: _job_of(task) for name, task in tasks.items()}
    trees = _outermost({job.root for job in jobs.values()})
    lines: defaultdict[str, list[tuple[Run, asyncio.Event]]] = defaultdict(list)
    authors: dict[tuple[str, str], Run] = {}
    for name in task_order({name: job.depends_on for name, job in jobs.items()}):
        task, job = tasks[name], jobs[name]
        context = Context(batch.draft.spec.terms.brief, [tasks[need] for need in job.depends_on], asyncio.Event())
        if job.claims or (job.workspace == "isolated" and not job.keep):
            lines[trees[job.root]].append((task, context.turn))
        task.start(partial(_run_task, context=context, authors=authors))
    async with asyncio.TaskGroup() as group:
        for line in lines.values():
            group.create_task(_usher(line))
    for task in batch.children:
        await task.wait()
    return summary(batch.engine.store.runs.children(batch.id))


def _outermost(roots: set[str]) -> dict[str, str]:
    """A repository inside another shares its line of writers."""
    return {root: next((str(p) for p in reversed(Path(root).parents) if str(p) in roots), root) for root in roots}


async def _usher(line: list[tuple[Run, asyncio.Event]]) -> None:
    for task, turn in line:
        turn.set()
        await task.wait()


async def _run_task(task: Run, context: Context, authors: dict[tuple[str, str], Run]) -> Outcome:
    for need in context.needs:
        await need.wait()
        if need.state is State.INTERRUPTED:
            return Outcome(State.INTERRUPTED, f"its dependency {need.name} was interrupted")
        if need.state is not State.COMPLETED:
            cause = task.over_budget(Budget.stops_starting) if need.state is State.SKIPPED else None
            return Outcome(
                State.SKIPPED, f"its dependency {need.name} is {need.state}" + (f": {cause}" if cause else "")
            )
    try:
        return await (do_task if task.agent else run_attempts)(task, context)
    finally:
        if (job := _job_of(task)).workspace != "scratch":
            _note_overlaps(task, job.root, authors)


def _note_overlaps(task: Run, root: str, authors: dict[tuple[str, str], Run]) -> None:
    """Tell this task, and the last to change each of its files, about each other."""
    shared: defaultdict[Run, list[str]] = defaultdict(list)
    for path in task.report.files:
        if earlier := authors.get((root, path)):
            shared[earlier].append(path)
        authors[root, path] = task
    for other, paths in shared.items():
        listed = ", ".join(paths[:10]) + ", ..." * (len(paths) > 10)
        task.note(f"overlap: {other.name} also changed {listed}")
        other.note(f"overlap: {task.name} also changed {listed}")


def summary(tasks: Sequence[Record]) -> Outcome:
    counts = Counter(task.state for task in tasks)
    worst = next((state for state in _WORST_FIRST if counts[state]), None)
    if worst is None:
        return Outcome(State.COMPLETED)
    first = next(task for task in tasks if task.state is worst)
    tally = ", ".join(f"{counts[state]} {state}" for state in (State.COMPLETED, *_WORST_FIRST) if counts[state])
    reason = first.reason if len(tasks) == 1 else f"{tally}; {first.name}: {first.reason}"
    return Outcome(State.PARTIAL if worst is State.SKIPPED else worst, reason)


def _job(draft: Draft) -> Job:
    """Attempts differ only in their model, so the first stands for them all."""
    return draft.spec if isinstance(draft.spec, Job) else _job(draft.children[0])


def _job_of(task: Run) -> Job:
    return (task if task.agent else task.children[0]).job
