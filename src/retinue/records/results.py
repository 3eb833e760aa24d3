"""Results, read from the store, so that they are the same in every process."""

import msgspec
from msgspec.structs import astuple

from retinue.redaction import Redactor
from retinue.specs.runs import ProgramSpec
from retinue.store.runs import Record, Report
from retinue.store.store import Store
from retinue.types import RESUMABLE, Isolated, RunResult, Script, State, TaskResult
from retinue.work_types import Work


def chosen(store: Store, task: Record) -> Record:
    """The run that a task's work comes from: its own, or that of its best attempt."""

    def merit(attempt: Record) -> tuple[bool, ...]:
        work = store.runs.report(attempt.id).work or Work()
        # One that changed nothing is no winner while another has work that did not pass.
        completed, won = attempt.state is State.COMPLETED, work.landed or work.branch is not None
        return won, completed and work.has_unlanded, attempt.state is State.INTERRUPTED, work.has_unlanded, completed

    return task if task.agent else max(store.runs.children(task.id), key=merit)


def current_children(store: Store, parent: Record) -> list[Record]:
    return [child for child in store.runs.children(parent.id) if not child.superseded]


def task_result(store: Store, record: Record, redactor: Redactor | None, *, has_mail: bool = True) -> TaskResult:
    best = chosen(store, record)
    report = store.runs.report(best.id)
    work, notes = report.work or Work(), [*report.notes]
    if best is not record:
        notes += store.runs.report(record.id).notes
    if work.strays and work.checkout:
        notes.append(f"its checkout was kept, for work that is not in its files: {', '.join(work.strays)}")
    if work.ignored:
        notes.append(f"not part of its work, because Git ignores them: {', '.join(work.ignored[:20])}")
    if remark := work.change_of_branch:
        notes.append(f"it {remark}")
    agents = [] if not has_mail else [best] if best is record else store.runs.children(record.id)
    questions = (store.mail.open_question(each.id) for each in agents if each.state is not State.CANCELLED)
    question = next(filter(None, questions), None)
    if has_mail and record.state.settled and (unread := store.mail.unread_steers(best.id)):
        later = "; resuming delivers them" if record.state in RESUMABLE else ""
        notes.append(f"steers that were not applied, because it stopped first: {unread}{later}")
    output, data = redactor.data((report.output, report.data)) if redactor else (report.output, report.data)
    if data != report.data:
        notes.append("its data holds what looks like a secret, which is shown as [redacted]")
    ref = work.branch or f"refs/retinue/{best.id}/proposal"
    has_ref = work.proposal and not (work.landed or work.shared) and (work.branch or best.state.settled)
    return TaskResult(
        id=record.name,
        state=record.state,
        reason=_reason(record),
        output=output,
        data=data,
        files=list(report.files),
        landing=report.landing,
        usage=record.usage,
        run=record.id,
        title=record.title,
        agent=best.profile,
        model=best.model,
        turns=record.turns,
        phase=record.phase,
        question=question.text if question else None,
        question_id=question.id if question else None,
        ref=ref if has_ref else None,
        patch=report.patch,
        checkout=work.checkout,
        isolation=isolation_of(work) if work.from_head and record.state.settled and not work.landed else None,
        notes=notes,
    )


def isolation_of(work: Work) -> Isolated:
    if not work.has_unlanded:
        return Isolated("pruned", None, None, 0, False)
    trouble = [*work.obstacles, *(f"there is more work in {each}" for each in work.strays)]
    trouble += ["its files have not been stored"] * (work.checkout_dir is not None and not work.captured)
    trouble += ["its work is on no branch yet"] * (work.proposal is not None and work.branch is None)
    note = f"{'; '.join(trouble)}; look in {work.checkout or work.proposal}" if trouble else None
    return Isolated("recovery" if note else "retained", work.checkout, work.branch, work.commits, work.dirty, note)


def run_result(store: Store, record: Record, redactor: Redactor | None, *, with_tasks: bool = True) -> RunResult:
    """A task's own run is shown as a batch of one."""
    tasks = [] if not with_tasks else [record] if record.parent else current_children(store, record)
    report = Report() if record.parent or not (with_tasks or redactor) else store.runs.report(record.id)
    data, script = report.data, report.workflow
    if redactor and script:
        data, script = redactor.data(data), Script(*redactor.data(astuple(script)))
    spec = msgspec.json.decode(store.runs.spec(record.root), type=ProgramSpec) if with_tasks else ProgramSpec()
    has_mail = with_tasks and bool(store.mail.of_tree(record.root, 1))  # most have none, and need no more queries
    return RunResult(
        id=record.id,
        state=record.state,
        reason=_reason(record),
        usage=record.usage,
        tasks=[task_result(store, task, redactor, has_mail=has_mail) for task in tasks],
        title=record.title,
        cwd=record.cwd,
        created=record.created,
        finished=record.finished,
        notes=list(report.notes),
        result=data,
        workflow=script,
        token_budget=spec.budget.token_budget,
    )


def _reason(record: Record) -> str | None:
    if record.reason or record.state.settled or not record.paused:
        return record.reason
    return "pausing" if record.state is State.RUNNING else "paused"
