"""What the dashboard shows of the selected run. Each pane gives lines, with a style for each."""

from collections.abc import Awaitable, Callable, Iterator
from itertools import groupby

from msgspec.structs import replace

from retinue import wording
from retinue.library.monitor import Monitor, Record
from retinue.texts import one_line

Lines = list[tuple[str, str]]
_MOST_MESSAGES = 40
_MOST_LINES = 500
_MARKS = {"prompt": ("» ", "bold"), "reply": ("", ""), "call": ("● ", "cyan"), "summary": ("≡ ", "dim")}
_MARKS |= {"result": ("  ", "dim"), "error": ("! ", "red")}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}


def _said(monitor: Monitor, record: Record, most: int) -> Iterator[tuple[str, str]]:
    for entry in monitor.transcript(record, most, 3000):
        mark, style = _MARKS[entry.kind]
        yield mark + (one_line(entry.text, 200) if entry.kind in ("result", "error") else entry.text), style


async def transcript(monitor: Monitor, record: Record) -> Lines:
    if record.agent:
        task = monitor.task_result(record)
        facts = wording.facts(task if task.state.settled else replace(task, reason=None, checkout=None))
        said = list(_said(monitor, record, _MOST_MESSAGES)) or [("It has not begun.", "dim")]
        return said + [(monitor.redact(fact), "yellow") for fact in facts]
    lines = []
    for child in sorted(monitor.current_children(record), key=lambda each: not each.state.settled)[-12:]:
        lines.append((f"{child.name}: {child.state}", "bold"))
        lines += [(f"  {one_line(text, 200)}", style) for text, style in _said(monitor, child, 1)]
    return [*lines, (wording.closing_line(monitor.summary(record)), "yellow")]


async def diff(monitor: Monitor, record: Record) -> Lines:
    lines = (await monitor.diff_so_far(record)).splitlines()
    shown = [(line[:1000], _DIFF_STYLES.get(line[:1], "")) for line in lines[:_MOST_LINES]]
    if len(lines) > _MOST_LINES:
        shown.append((f"For the rest: retinue diff {record.id}", "yellow"))
    return shown or [("No changes to show.", "dim")]


async def mail(monitor: Monitor, record: Record) -> Lines:
    lines = []
    for item in monitor.mail(record.root, _MOST_LINES):
        if record.parent and item.run != record.id and record.member not in (item.sender, item.recipient):
            continue
        ends = f"{item.sender or 'steer'} -> {item.recipient or 'you'}"
        text = one_line(item.text, 1000)
        is_open = item.answer is None if item.kind == "question" else not item.delivered
        lines.append((f"{ends} (waiting): {text}", "bold") if is_open else (f"{ends}: {text}", ""))
        if item.answer:
            lines.append((f"  answer: {one_line(item.answer, 1000)}", "dim"))
    return lines or [("No mail.", "dim")]


async def phases(monitor: Monitor, record: Record) -> Lines:
    root = monitor.get(record.root)
    run = monitor.summary(root)
    if run.workflow is None:
        return [("It is not a workflow.", "dim")]
    lines = []
    for phase, group in groupby(monitor.current_children(root), lambda each: each.phase):
        tasks = list(group)
        done = sum(task.state.settled for task in tasks)
        lines.append((f"{monitor.redact(phase or 'no phase')}: {done} of {len(tasks)} done", "bold"))
        lines += [(f"  {task.state:11} {task.name} {one_line(task.title, 100)}", "") for task in tasks[:20]]
    return lines[-_MOST_LINES:] + [(fact, "dim") for fact in wording.script_facts(run, 20)]


async def todos(monitor: Monitor, record: Record) -> Lines:
    listed = monitor.todos(record.host).splitlines()
    return [(line, "") for line in listed[:_MOST_LINES]] or [("No todos.", "dim")]


PANES: dict[str, Callable[[Monitor, Record], Awaitable[Lines]]] = {
    pane.__name__: pane for pane in (transcript, diff, mail, phases, todos)
}
