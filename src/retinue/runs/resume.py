"""Letting the unfinished part of stored work go on."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from retinue.errors import RetinueError
from retinue.runs.admission import Tree, activate, check_free, check_priced
from retinue.runs.run import Run
from retinue.specs.runs import Budget, Draft, ProgramSpec, TaskSpec
from retinue.store.runs import Record
from retinue.tools.tool import Tool
from retinue.types import RESUMABLE, State

if TYPE_CHECKING:
    from retinue.engine import Engine

# Changes a settled root's spec, and whatever else it must, within the transaction that reopens it.
Revision = Callable[[ProgramSpec], ProgramSpec]


def reopen(
    engine: "Engine",
    target: Record,
    owner: str,
    functions: Mapping[str, Tool],
    raised: Budget = Budget(),
    revise: Revision | None = None,
    wanted: Callable[[Record], bool] = lambda record: True,
) -> bool:
    """Queue the unfinished tasks of a settled run again. False if it is complete, or live, perhaps since just now."""
    runs = engine.store.runs
    with engine.store.transaction:
        root, within = runs.get(target.root), runs.subtree(target)
        spec = engine.program_of(root.id)
        if not root.state.settled:
            _check_nothing_is_left(within, revise is not None, spec.dynamic)
            return False
        spec = replace(revise(spec) if revise else spec, budget=raised.over(spec.budget))
        if spec.dynamic:
            records = [root] if revise or (root.state in RESUMABLE and root.stop is not State.CANCELLED) else []
        else:
            records = _unfinished(engine, runs.tree(root.id), {each.id for each in within if wanted(each)})
        if not records and within[0].state is State.COMPLETED:
            return False
        if not records:
            raise RetinueError(
                f"{target.id} has nothing to resume: its unfinished work was cancelled, discarded or continued "
                f'elsewhere. To go on with its agent: retinue run --continue {target.id} "PROMPT"'
            )
        _queue(engine, records, owner, root.id if spec.terms.own_claim else owner, spec.budget, functions)
        runs.set_spec(root.id, spec)
    return True


def reopen_child(parent: Run, record: Record) -> Run | None:
    """For a dynamic program: let one of its earlier children go on, if it can. It has yet to be started."""
    engine, runs = parent.engine, parent.engine.store.runs
    with engine.store.transaction:
        within = runs.subtree(record)
        if not (records := _unfinished(engine, within, {each.id for each in within})):
            return None
        _queue(engine, records, engine.owner.id, parent.holder, parent.root.program.budget, {})
    return activate(engine, stored(engine, record.id, {}, {}))[0]


def _check_nothing_is_left(within: Sequence[Record], is_revised: bool, is_dynamic: bool) -> None:
    target = within[0]
    if is_revised:
        raise RetinueError(f"{target.root} is still at work; wait for it, or interrupt it")
    for each in within:
        if (each.state is State.INTERRUPTED and not is_dynamic) or (each is target and each.state in RESUMABLE):
            raise RetinueError(f"the rest of {each.root} is still at work; resume {each.name} when it has settled")


def _unfinished(engine: "Engine", tree: Sequence[Record], wanted: set[str]) -> list[Record]:
    """The wanted runs that can go on, and the programs above them."""
    parents = {record.id: record.parent for record in tree}
    ended: set[str | None] = set()
    found: set[str | None] = set()
    for record in tree:
        if record.agent:
            goes_on = record.id in wanted and record.state in RESUMABLE and _can_go_on(engine, record)
        else:
            goes_on = record.id in wanted and record.state is State.INTERRUPTED
        if record.parent in ended or (record.agent and not goes_on):  # nobody is left to hear from those below it
            ended.add(record.id)
        elif goes_on:
            above: str | None = record.id
            while above in parents and above not in found:
                found.add(above)
                above = parents[above]
    return [record for record in tree if record.id in found]


def _queue(
    engine: "Engine", records: Sequence[Record], owner: str, holder: str, budget: Budget, functions: Mapping[str, Tool]
) -> None:
    runs, tasks = engine.store.runs, [record for record in records if record.agent]
    check_priced(engine, budget, [_usable_job(engine, record, functions) for record in tasks])
    check_free(engine, tasks, holder)
    runs.reopen([record.id for record in records], owner, holder)
    for record in tasks:
        if record.state is not State.INTERRUPTED:
            runs.set_report(record.id, replace(runs.report(record.id), repairs=0, renewed=True))


def _can_go_on(engine: "Engine", record: Record) -> bool:
    assert record.agent
    runs = engine.store.runs
    is_latest = runs.latest_on(record.agent) == record.id
    return is_latest and record.stop is not State.CANCELLED and runs.report(record.id).landing != "discarded"


def _usable_job(engine: "Engine", record: Record, functions: Mapping[str, Tool]) -> TaskSpec:
    job = engine.job_of(record.id)
    if missing := [name for name in job.functions if name not in functions]:
        raise RetinueError(
            f"{record.name} uses the Python function {missing[0]}, so only the program that has it can resume it, "
            "with `resume(tools=[...])`"
        )
    if job.needs_host and engine.loan.models is None:
        raise RetinueError(
            f"{record.name} uses Pi's login; reopen its conversation in Pi, and run /retinue resume there"
        )
    if not os.path.isdir(job.cwd):
        raise RetinueError(f"{record.name} works in {job.cwd}, which is gone; put it back, or discard the run")
    if job.needs_hooks and not engine.hooks:
        raise RetinueError(f"{record.name} runs under Python hooks, so only a program that has them can resume it")
    engine.check_usable(job)
    return job


def stored(engine: "Engine", top: str, functions: Mapping[str, Tool], output_types: Mapping[str, Any]) -> Tree:
    """A stored run and those below it, as admission gives new ones. A dynamic program loads its own children."""
    runs, drafts = engine.store.runs, dict[str, Draft]()
    first = runs.get(top)
    records = [first] if first.parent is None and engine.program_of(top).dynamic else runs.subtree(first)
    below: dict[str | None, list[Draft]] = {}
    for record in reversed(records):
        drafts[record.id] = Draft(
            kind=record.kind,
            name=record.name,
            title=record.title,
            cwd=record.cwd,
            spec=msgspec.json.decode(runs.spec(record.id), type=TaskSpec | ProgramSpec),
            children=tuple(reversed(below.get(record.id, []))),
            functions=functions,
            output_type=output_types.get(record.id),
        )
        below.setdefault(record.parent, []).append(drafts[record.id])
    return [(record, drafts[record.id]) for record in records]
