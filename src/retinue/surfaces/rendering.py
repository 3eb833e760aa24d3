"""A run as a model reads it: the outcome first, then each task, all under one cap."""

from retinue import wording
from retinue.texts import fair_share, first_bytes
from retinue.types import RESUMABLE, RunResult, State, TaskResult

MAX_BYTES = 50 * 1024 - 1024  # with room for a line or two around it
_CUT_BYTES = 140
_MOST_NOTE_BYTES = 3000


class Hints:
    """How to go on. These name commands; a surface that has a tool for one names that."""

    def __init__(self, resume_command: str) -> None:
        self._resume_command = resume_command

    def state(self, task: TaskResult) -> str:
        return task.state

    def rest(self, run: RunResult, task: TaskResult, offset: int) -> str:
        return f"retinue show {task.run}"

    def for_task(self, run: RunResult, task: TaskResult) -> list[str]:
        return [f"next: retinue diff|apply|discard {task.run}"] * task.is_waiting_to_land

    def for_run(self, run: RunResult) -> list[str]:
        return [f"next: to go on from where it stopped, run `{self._resume_command} {run.id}`"] * (
            run.state in RESUMABLE
        )


def render(run: RunResult, hints: Hints, room: int = MAX_BYTES) -> str:
    """Answers are cut before facts are, the longest first, and a failure is the last thing to be left out."""
    top = [wording.closing_line(run)]
    top += [f"token budget: {run.usage.tokens}/{run.token_budget}"] * bool(run.token_budget)
    top += filter(None, [first_bytes("\n".join(f"note: {note}" for note in run.notes), _MOST_NOTE_BYTES)])
    top += wording.script_facts(run, log_lines=20)
    is_spent = run.state is State.PARTIAL and "budget is spent" in (run.reason or "")
    top += ["next: if the rest is worth its cost, dispatch it afresh"] if is_spent else hints.for_run(run)
    if result := wording.returned(run):
        start = first_bytes(result, room * 2 // 3)
        top += ["", "result:", start + f"\n[cut; the rest: retinue show {run.id}]" * (start != result)]
    room -= _size("\n".join(top)) + _CUT_BYTES
    heads, bodies = dict[str, str](), dict[str, str]()
    for task in sorted(run.tasks, key=lambda task: (not task.question, task.state is not State.FAILED)):
        # A script has already made its result from its agents' answers.
        head, body = _head(run, task, hints), "" if run.workflow and result else wording.body(task)
        if (cost := _size(head) + min(_size(body), _CUT_BYTES) + 4) <= room:
            heads[task.run], bodies[task.run], room = head, body, room - cost
    share = _CUT_BYTES + fair_share((max(_size(body) - _CUT_BYTES, 0) for body in bodies.values()), room)
    sections = ["\n".join(top)]
    for task in (task for task in run.tasks if task.run in heads):
        body = bodies[task.run]
        if _size(body) > share:
            start = first_bytes(body, share - _CUT_BYTES)
            body = f"{start}\n[cut: {len(body) - len(start)} more characters; {hints.rest(run, task, len(start))}]"
        sections += filter(None, [heads[task.run], body])
    if left_out := [task for task in run.tasks if task.run not in heads]:
        sections.append(f"[{len(left_out)} more tasks do not fit. The first: {hints.rest(run, left_out[0], 0)}]")
    return "\n\n".join(sections)


def _head(run: RunResult, task: TaskResult, hints: Hints) -> str:
    spent = [f"{task.agent}, {wording.spending(task.usage)}"] * (task.usage.tokens > 0 and len(run.tasks) > 1)
    return "\n".join(
        [wording.heading(task, hints.state(task)), *spent, *wording.facts(task), *hints.for_task(run, task)]
    )


def _size(text: str) -> int:
    return len(text.encode())
