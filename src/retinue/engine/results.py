"""Results, read from the store, so that they are the same in every process."""

from retinue.store.runs import Record
from retinue.store.store import Store
from retinue.types import RunResult, TaskResult


def task_result(store: Store, record: Record) -> TaskResult:
    report = store.runs.report(record.id)
    return TaskResult(
        id=record.name,
        state=record.state,
        reason=record.reason,
        output=report.output,
        data=report.data,
        files=list(report.files),
        landing=report.landing,
        usage=record.usage,
        run=record.id,
        title=record.title,
        agent=record.profile,
        model=record.model,
        turns=record.turns,
        notes=list(report.notes),
    )


def run_result(store: Store, record: Record, *, with_tasks: bool = True) -> RunResult:
    """A task's own run is shown as a batch of one."""
    tasks = [] if not with_tasks else [record] if record.parent else store.runs.children(record.id)
    return RunResult(
        id=record.id,
        state=record.state,
        reason=record.reason,
        usage=record.usage,
        tasks=[task_result(store, task) for task in tasks],
        title=record.title,
        cwd=record.cwd,
        created=record.created,
        finished=record.finished,
        notes=[] if record.parent else list(store.runs.report(record.id).notes),
    )
