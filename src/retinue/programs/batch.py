"""A batch: tasks that run in parallel, as far as their dependencies and their working tree allow."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from retinue.documents import blamed_on, checked
from retinue.engine import Engine
from retinue.errors import RetinueError
from retinue.prepare.preparer import Preparation
from retinue.runner.attempts import draft_attempts, run_attempts
from retinue.runner.runner import Context, do_task
from retinue.runs.run import Run
from retinue.specs.options import BatchOptions
from retinue.specs.ordering import task_order
from retinue.specs.runs import Budget, Draft, ProgramSpec
from retinue.store.runs import Record
from retinue.texts import well_formed
from retinue.types import Outcome, State, Task

MAX_TASKS = 10_000
# A batch takes the first of these states that any of its tasks has.
_WORST_FIRST = (State.INTERRUPTED, State.FAILED, State.CANCELLED, State.PARTIAL, State.SKIPPED)
_TAKING_TURNS = "these tasks can write to one tree, so they take turns; the isolated workspace would run them together"


def draft_batch(engine: Engine, tasks: Sequence[Task], terms: BatchOptions, budget: Budget) -> Iterator[Draft]:
    """Check the whole batch. Yields each task's draft, and last its own. Nothing is stored or started."""
    if not 0 < len(tasks) <= MAX_TASKS:
        raise RetinueError(f"a batch takes from 1 to {MAX_TASKS:,} tasks, not {len(tasks):,}")
    budget, terms = checked(budget), checked(terms)
    preparation, drafts = Preparation(engine, terms), []
    for draft in draft_tasks(preparation, _under(terms, tasks)):
        drafts.append(draft)
        yield draft
    jobs = (draft.job for draft in drafts)
    writers = Counter(job.root for job in jobs if job.claims and not job.depends_on and not terms.together)
    first = drafts[0]
    yield Draft(
        kind="batch",
        name="batch",
        title=first.title + (f" (and {len(drafts) - 1} more)" if len(drafts) > 1 else ""),
        cwd=str(engine.paths.project.cwd),
        spec=ProgramSpec(
            budget=budget,
            terms=replace(terms, brief=terms.brief and well_formed(terms.brief)),
            max_concurrent=engine.overrides.get("max_concurrent"),
        ),
        children=tuple(drafts),
        notes=preparation.notes + (_TAKING_TURNS,) * any(count > 1 for count in writers.values()),
    )


def draft_tasks(preparation: Preparation, tasks: Iterable[Task]) -> Iterator[Draft]:
    needs: dict[str, tuple[str, ...]] = {}
    for number, task in enumerate(tasks, 1):
        if (name := _name_of(task, number)) in needs:
            raise RetinueError(f'two tasks have the id "{name}"; give each its own')
        with blamed_on(name):
            draft = preparation.draft(task, name) if task.attempts is None else draft_attempts(preparation, task, name)
        needs[name] = draft.job.depends_on
        yield draft
    task_order(needs)


def _under(terms: BatchOptions, tasks: Sequence[Task]) -> Iterator[Task]:
    """The tasks, with their batch's workspace. In a chain, each depends on the one before."""
    for number, task in enumerate(tasks, 1):
        if not isinstance(task, Task):
            raise RetinueError(f"task {number} is a {type(task).__name__}; wrap it in Task(...)")
        if terms.chain and number > 1:
            task = replace(task, depends_on=[_name_of(tasks[number - 2], number - 1)])
        yield replace(task, workspace=task.workspace or terms.workspace)


def _name_of(task: Task, number: int) -> str:
    name = f"task-{number}" if task.id is None else task.id
    if not (isinstance(name, str) and re.fullmatch(r"[^/]{1,100}", name) and name.isprintable()):
        raise RetinueError(f"task {number} has the id {name!r}; use 1 to 100 printable characters, without /")
    return name


async def run_batch(batch: Run) -> Outcome:
    batch.enter(State.RUNNING)
    batch.set_paused(batch.paused)
    terms, tasks = batch.program.terms, {task.name: task for task in batch.children}
    jobs = {name: task.draft.job for name, task in tasks.items()}
    trees = _outermost({job.root for job in jobs.values()})
    lines: defaultdict[str, list[tuple[Run, asyncio.Event]]] = defaultdict(list)
    for name in task_order({name: job.depends_on for name, job in jobs.items()}):
        task, job = tasks[name], jobs[name]
        context = Context([tasks[need] for need in job.depends_on], asyncio.Event())
        if (job.claims and not terms.together) or (job.workspace == "isolated" and not job.keep):
            lines[trees[job.root]].append((task, context.turn))
        else:
            context.turn.set()
        task.start(partial(_run_task, context=context))
    async with asyncio.TaskGroup() as group:
        for line in lines.values():
            group.create_task(_usher(line))
    for task in batch.children:
        await task.wait()
    return summary(batch.engine.store.runs.children(batch.id))


def start_late(tasks: Sequence[Run]) -> None:
    """Start tasks that have joined a live tree. They see the files as they are by then, and land as they finish."""
    named = {task.name: task for task in tasks}
    for task in tasks:
        landing = task.root.sharing("landing", asyncio.Lock)
        needs = [named[need] for need in task.draft.job.depends_on if need in named]
        context = Context(needs, asyncio.Event(), is_late=True, landing=landing if task.agent else nullcontext())
        context.turn.set()
        task.start(partial(_run_task, context=context))


def _outermost(roots: set[str]) -> dict[str, str]:
    """A repository inside another shares its line of writers."""
    return {root: next((str(p) for p in reversed(Path(root).parents) if str(p) in roots), root) for root in roots}


async def _usher(line: list[tuple[Run, asyncio.Event]]) -> None:
    for task, turn in line:
        turn.set()
        await task.wait()


async def _run_task(task: Run, context: Context) -> Outcome:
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
        if (job := task.draft.job).workspace != "scratch" and task.report.files:
            _note_overlaps(task, job.root, task.root.sharing("authors", dict[tuple[str, str], Run]))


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
