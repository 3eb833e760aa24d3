"""Letting new work in, whole or not at all."""

import os
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from retinue.errors import InUse, RetinueError
from retinue.records.todos import TodoGraph
from retinue.runs.run import Run
from retinue.specs.runs import Budget, Draft, ProgramSpec, TaskSpec
from retinue.store.runs import Record, Report

if TYPE_CHECKING:
    from retinue.engine import Engine

# Parents come before their children.
Tree = Sequence[tuple[Record, Draft]]


def admit(engine: "Engine", draft: Draft, owner: str) -> Tree:
    """Store a new root, and all below it, as queued."""
    assert isinstance(draft.spec, ProgramSpec)
    engine.recover()
    return _store(engine, list(_records(engine, draft, None, owner)), draft.spec.budget)


def admit_children(parent: Run, drafts: Sequence[Draft]) -> list[Run]:
    """Add runs to a live tree. They have yet to be started."""
    engine, above = parent.engine, parent.engine.store.runs.get(parent.id)
    if any(draft.job.claims for draft in drafts):
        engine.recover()
    tree = [each for draft in drafts for each in _records(engine, draft, above, above.owner)]
    return activate(engine, _store(engine, tree, parent.root.program.budget))


def _store(engine: "Engine", tree: Tree, budget: Budget) -> Tree:
    store, records = engine.store, [record for record, _ in tree]
    check_priced(engine, budget, [draft.spec for _, draft in tree if isinstance(draft.spec, TaskSpec)])
    with store.transaction:
        check_free(engine, [r for r in records if r.claim or r.session or r.agent != r.id], records[0].holder)
        store.runs.add(records, [draft.spec for _, draft in tree])
        if owners := [(record, draft.job) for record, draft in tree if record.agent and draft.job.todo]:
            TodoGraph(engine, records[0].host).assign(owners)
        for record, draft in tree:
            if draft.notes:
                store.runs.set_report(record.id, Report(notes=draft.notes))
            for body in draft.history:
                engine.append(record.id, "", body)
            if draft.agent and (earlier := draft.job.follows):
                store.mail.forward(earlier, record.root, record.id)
                store.runs.give_up([earlier], store.runs.get(earlier).root, f"continued as {record.id}")
    return tree


def _records(engine: "Engine", draft: Draft, parent: Record | None, owner: str) -> Iterator[tuple[Record, Draft]]:
    run_id, spec = f"{'wf' if draft.kind == 'workflow' else 'r'}_{os.urandom(6).hex()}", draft.spec
    own_claim = isinstance(spec, ProgramSpec) and spec.terms.own_claim
    record = Record(
        id=run_id,
        parent=parent.id if parent else None,
        root=parent.root if parent else run_id,
        kind=draft.kind,
        name=draft.name,
        title=draft.title,
        cwd=draft.cwd,
        host=parent.host if parent else engine.host.id,
        owner=owner,
        holder=parent.holder if parent else run_id if own_claim else owner,
        created=time.time(),
        phase=draft.phase,
        writes=parent is not None and draft.job.writes,
        paused=parent.paused if parent else 0,
    )
    if isinstance(spec, TaskSpec):
        claim = spec.root if spec.claims else None
        record = replace(record, agent=draft.agent or run_id, session=draft.session, member=draft.member, claim=claim)
        record = replace(record, profile=spec.profile, model=spec.agent_config.models[0])
    yield record, draft
    for child in draft.children:
        yield from _records(engine, child, record, owner)


def check_priced(engine: "Engine", budget: Budget, jobs: Sequence[TaskSpec]) -> None:
    for model in {model for job in jobs for model in job.agent_config.models} if budget.max_cost else ():
        if not engine.models.has_price(model):
            raise RetinueError(f'a cost cap needs the price of {model}; set [prices."{model}"] in config.toml')


def check_free(engine: "Engine", records: Sequence[Record], holder: str) -> None:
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


def activate(engine: "Engine", tree: Tree) -> list[Run]:
    """Make live runs of stored ones that this process owns. Gives the topmost, which have yet to be started."""
    for record, draft in tree:
        parent = engine.live[record.parent] if record.parent else None
        engine.live[record.id] = run = Run(engine, record, draft, parent, engine.store.runs.report(record.id))
        if parent:
            parent.children.append(run)
    engine.apply_requests()
    engine.changes.keep_polling()
    return [engine.live[record.id] for record, _ in tree if record.parent == tree[0][0].parent]


def redraft(run: Run, draft: Draft) -> None:
    """Replace the job of a run that has not begun."""
    engine, job = run.engine, replace(draft.job, depends_on=run.job.depends_on, late=None)
    with engine.store.transaction:
        record = replace(engine.store.runs.get(run.id), title=draft.title, cwd=draft.cwd, writes=job.writes)
        record = replace(
            record, profile=job.profile, model=job.agent_config.models[0], claim=job.root if job.claims else None
        )
        check_priced(engine, run.root.program.budget, [job])
        check_free(engine, [replace(record, agent=None, session=None)], run.holder)
        engine.store.runs.set_job(record, job)
    run.draft = replace(draft, spec=job)
