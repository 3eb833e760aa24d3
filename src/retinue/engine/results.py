"""Results, read from the store, so that they are the same in every process."""

from retinue.store.runs import Record
from retinue.store.store import Store
from retinue.types import RESUMABLE, RunResult, State, TaskResult, Work


def chosen(store: Store, task: Record) -> Record:
    """The run that a task's work comes from: its own, or that of its best attempt."""

    def merit(attempt: Record) -> tuple[bool, ...]:
        work = store.runs.report(attempt.id).work or Work()
        # One that changed nothing is no winner while another has work that did not pass.
        completed, won = attempt.state is State.COMPLETED, work.landed or work.branch is not None
        return won, completed and work.has_unlanded, attempt.state is State.INTERRUPTED, work.has_unlanded, completed

    return task if task.agent else max(store.runs.children(task.id), key=merit)


def task_result(store: Store, record: Record) -> TaskResult:
    best = chosen(store, record)
    report = store.runs.report(best.id)
    work, notes = report.work or Work(), [*report.notes]
    if best is not record:
        notes += store.runs.report(record.id).notes
    if work.strays and work.checkout:
        notes.append(f"its checkout was kept, for work that is not in its files: {', '.join(work.strays)}")
    if work.ignored:
        notes.append(f"not part of its work, because Git ignores them: {', '.join(work.ignored[:20])}")
    agents = [best] if best is record else store.runs.children(record.id)
    questions = (store.mail.open_question(each.id) for each in agents if each.state is not State.CANCELLED)
    if record.state.settled and (unread := store.mail.undelivered_count(best.id)):
        later = "; resuming delivers them" if record.state in RESUMABLE else ""
        notes.append(f"steers that were not applied, because it stopped first: {unread}{later}")
    ref = work.branch or f"refs/retinue/{best.id}/proposal"
    return TaskResult(
        id=record.name,
        state=record.state,
        reason=_reason(record),
        output=report.output,
        data=report.data,
        files=list(report.files),
        landing=report.landing,
        usage=record.usage,
        run=record.id,
        title=record.title,
        agent=best.profile,
        model=best.model,
        turns=record.turns,
        question=next((question.text for question in questions if question), None),
        ref=ref if work.proposal and not work.landed else None,
        patch=report.patch,
        checkout=work.checkout,
        notes=notes,
    )


def run_result(store: Store, record: Record, *, with_tasks: bool = True) -> RunResult:
    """A task's own run is shown as a batch of one."""
    tasks = [] if not with_tasks else [record] if record.parent else store.runs.children(record.id)
    return RunResult(
        id=record.id,
        state=record.state,
        reason=_reason(record),
        usage=record.usage,
        tasks=[task_result(store, task) for task in tasks],
        title=record.title,
        cwd=record.cwd,
        created=record.created,
        finished=record.finished,
        notes=[] if record.parent else list(store.runs.report(record.id).notes),
    )


def _reason(record: Record) -> str | None:
    if record.reason or record.state.settled or not record.paused:
        return record.reason
    return "pausing" if record.state is State.RUNNING else "paused"
