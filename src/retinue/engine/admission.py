"""Letting work in, whole or not at all: a new tree of runs, or the unfinished part of a stored one."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from retinue.engine.run import Run
from retinue.engine.specs import Budget, Draft, Job, Program
from retinue.errors import InUse, RetinueError
from retinue.store.runs import Record, Report
from retinue.tools.tool import Tool
from retinue.types import RESUMABLE, State

if TYPE_CHECKING:
    from retinue.engine.engine import Engine


def admit(engine: "Engine", draft: Draft, owner: str) -> list[tuple[Record, Draft]]:
    """Store a tree of runs as queued. Parents come before their children."""
    engine.recover()
    assert isinstance(draft.spec, Program)
    runs, store = list(_records(engine, draft, None, owner)), engine.store
    _check_priced(engine, draft.spec.budget, [each.spec for _, each in runs if isinstance(each.spec, Job)])
    with store.transaction:
        _check_free(engine, [record for record, _ in runs], runs[0][0].holder)
        store.runs.add([record for record, _ in runs], [each.spec for _, each in runs])
        for record, each in runs:
            if each.notes:
                store.runs.set_report(record.id, Report(notes=each.notes))
            for body in each.history:
                engine.append(record.id, "", body)
            if record.agent not in (None, record.id) and isinstance(each.spec, Job) and each.spec.follows:
                store.mail.forward(each.spec.follows, record.root, record.id)
                store.runs.give_up(
                    [each.spec.follows], store.runs.get(each.spec.follows).root, f"continued as {record.id}"
                )
    return runs


def _records(engine: "Engine", draft: Draft, parent: Record | None, owner: str) -> Iterator[tuple[Record, Draft]]:
    run_id, job = f"r_{os.urandom(6).hex()}", draft.spec
    own_claim = isinstance(job, Program) and job.terms.own_claim
    record = Record(
        id=run_id,
        parent=parent.id if parent else None,
        root=parent.root if parent else run_id,
        kind=draft.kind,
        name=draft.name,
        title=draft.title,
        cwd=draft.cwd,
        host=engine.host.id,
        owner=owner,
        holder=parent.holder if parent else run_id if own_claim else owner,
        created=time.time(),
    )
    if isinstance(job, Job):
        claim = job.root if job.claims else None
        record = replace(record, agent=draft.agent or run_id, session=draft.session, claim=claim)
        record = replace(record, profile=job.profile, model=job.launch.models[0])
    yield record, draft
    for child in draft.children:
        yield from _records(engine, child, record, owner)


def _check_priced(engine: "Engine", budget: Budget, jobs: Sequence[Job]) -> None:
    for model in {model for job in jobs for model in job.launch.models} if budget.max_cost else ():
        if not engine.models.has_price(model):
            raise RetinueError(f'a cost cap needs the price of {model}; set [prices."{model}"] in config.toml')


def _check_free(engine: "Engine", records: Sequence[Record], holder: str) -> None:
    """Nobody else may be writing to their trees, or using their agents."""
    for tree in {record.claim for record in records if record.claim}:
        if rival := engine.rival(tree, holder):
            raise InUse(f"{rival} is writing to {tree}; wait for it, cancel it, or use the isolated workspace")
    users: dict[str, str] = {}
    for record in records:
        if record.session and (
            user := users.get(record.session) or engine.store.runs.live_in(record.host, record.session)
        ):
            raise InUse(f'{record.name} needs the session "{record.session}", which {user} is using; wait for it')
        if record.agent and (user := users.get(record.agent) or engine.store.runs.live_on(record.agent)):
            raise InUse(f"{record.name} continues an agent that {user} is using; wait for it, or fork it")
        users |= dict.fromkeys(filter(None, (record.agent, record.session)), record.name)


def reopen(engine: "Engine", target: Record, owner: str, functions: Mapping[str, Tool], raised: Budget) -> bool:
    """Queue the unfinished tasks of a settled run again. False if it is live, perhaps since a moment ago."""
    runs = engine.store.runs
    with engine.store.transaction:
        tree = runs.tree(target.root)
        if not tree[0].state.settled:
            left = [
                r
                for r in runs.subtree(target)
                if r.state is State.INTERRUPTED or (r.id == target.id and r.state in RESUMABLE)
            ]
            if left:
                raise RetinueError(
                    f"the rest of {target.root} is still at work; resume {left[0].name} when it has settled"
                )
            return False
        wanted = {record.id for record in runs.subtree(target)}
        tasks = [r for r in tree if r.agent and r.id in wanted and r.state in RESUMABLE and _can_go_on(engine, r)]
        unsummed = [r for r in tree if not r.agent and r.id in wanted and r.state is State.INTERRUPTED]
        if not (tasks or unsummed):
            if runs.get(target.id).state is State.COMPLETED:
                return False
            raise RetinueError(
                f"{target.id} has nothing to resume: its unfinished work was cancelled, discarded or continued "
                f'elsewhere. To go on with its agent: retinue run --continue {target.id} "PROMPT"'
            )
        spec = msgspec.json.decode(runs.spec(target.root), type=Program)
        spec = replace(spec, budget=raised.over(spec.budget))
        jobs = [_usable_job(engine, record, functions) for record in tasks]
        _check_priced(engine, spec.budget, jobs)
        _check_free(engine, tasks, target.root if spec.terms.own_claim else owner)
        runs.set_spec(target.root, spec)
        above = {target.root, *(record.parent for record in tasks + unsummed)}
        runs.reopen([record.id for record in tree if record.id in above] + [r.id for r in tasks + unsummed], owner)
        for record in tasks:
            if record.state is not State.INTERRUPTED:
                runs.set_report(record.id, replace(runs.report(record.id), repairs=0, renewed=True))
    return True


def _can_go_on(engine: "Engine", record: Record) -> bool:
    assert record.agent
    runs = engine.store.runs
    is_latest = runs.latest_on(record.agent) == record.id
    return is_latest and record.stop is not State.CANCELLED and runs.report(record.id).landing != "discarded"


def _usable_job(engine: "Engine", record: Record, functions: Mapping[str, Tool]) -> Job:
    job = engine.job_of(record.id)
    if missing := [name for name in job.functions if name not in functions]:
        raise RetinueError(
            f"{record.name} uses the Python function {missing[0]}, so only the program that has it can resume it, "
            "with `resume(tools=[...])`"
        )
    if not os.path.isdir(job.cwd):
        raise RetinueError(f"{record.name} works in {job.cwd}, which is gone; put it back, or discard the run")
    for model in job.launch.models:
        engine.models.endpoint(model)
    return job


def stored(
    engine: "Engine", root: str, functions: Mapping[str, Tool], output_types: Mapping[str, Any]
) -> list[tuple[Record, Draft]]:
    """A stored tree, as `admit` gives a new one."""
    runs = []
    for record in engine.store.runs.tree(root):
        spec: Job | Program = msgspec.json.decode(engine.store.runs.spec(record.id), type=Job | Program)
        draft = Draft(kind=record.kind, name=record.name, title=record.title, cwd=record.cwd, spec=spec)
        runs.append((record, replace(draft, functions=functions, output_type=output_types.get(record.id))))
    return runs


def enliven(engine: "Engine", runs: Sequence[tuple[Record, Draft]]) -> Run:
    """Make live runs of a tree that this process owns. Gives the root, which has yet to be started."""
    for record, draft in runs:
        parent = engine.live[record.parent] if record.parent else None
        engine.live[record.id] = run = Run(engine, record, draft, parent, engine.store.runs.report(record.id))
        if parent:
            parent.children.append(run)
    engine.heed_requests()
    engine.changes.keep_polling()
    return engine.live[runs[0][0].id]
