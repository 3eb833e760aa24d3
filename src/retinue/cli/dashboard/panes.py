"""What the dashboard shows of the selected run. Each pane gives lines, with a style for each."""

from collections.abc import Awaitable, Callable, Iterator
from itertools import groupby

from msgspec.structs import replace

from retinue import wording
from retinue.library.api import Retinue
from retinue.library.team import Main
from retinue.programs.team.tools import list_todos
from retinue.records.results import current_children, run_result, task_result
from retinue.records.timeline import transcript_entries
from retinue.store.runs import Record
from retinue.texts import one_line
from retinue.upkeep.proposals import Proposals

Lines = list[tuple[str, str]]
_MOST_MESSAGES = 40
_MOST_LINES = 500
_MARKS = {"prompt": ("» ", "bold"), "reply": ("", ""), "call": ("● ", "cyan"), "summary": ("≡ ", "dim")}
_MARKS |= {"result": ("  ", "dim"), "error": ("! ", "red")}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}


def _said(engine: Retinue, record: Record, most: int) -> Iterator[tuple[str, str]]:
    messages = engine.core.store.transcripts.latest(record.agent or "", most)
    for each in transcript_entries(messages, engine.core.viewer(), 3000, whole_calls=False):
        mark, style = _MARKS[each.kind]
        yield mark + (one_line(each.text, 200) if each.kind in ("result", "error") else each.text), style


async def transcript(engine: Retinue, record: Record) -> Lines:
    store, redactor = engine.core.store, engine.core.viewer()
    if record.agent:
        task = task_result(store, record, redactor)
        facts = wording.facts(task if task.state.settled else replace(task, reason=None, checkout=None))
        said = [*_said(engine, record, _MOST_MESSAGES)] or [("It has not begun.", "dim")]
        return said + [(redactor.text(fact), "yellow") for fact in facts]
    lines, children = [], current_children(store, record)
    for child in sorted(children, key=lambda each: not each.state.settled)[-12:]:
        lines.append((f"{child.name}: {child.state}", "bold"))
        lines += [(f"  {one_line(text, 200)}", style) for text, style in _said(engine, child, 1)]
    return [*lines, (wording.closing_line(run_result(store, record, redactor, with_tasks=False)), "yellow")]


async def diff(engine: Retinue, record: Record) -> Lines:
    lines = engine.core.viewer().patch(await Proposals(engine.core, record).diff_so_far()).splitlines()
    shown = [(line[:1000], _DIFF_STYLES.get(line[:1], "")) for line in lines[:_MOST_LINES]]
    shown += [(f"For the rest: retinue diff {record.id}", "yellow")] * (len(lines) > _MOST_LINES)
    return shown or [("No changes to show.", "dim")]


async def mail(engine: Retinue, record: Record) -> Lines:
    letters = engine.core.store.mail.of_tree(record.root, _MOST_LINES)
    redact, lines = engine.core.viewer().text, []
    for each in letters:
        if record.parent is None or each.run == record.id or record.member in (each.sender, each.recipient):
            is_open = each.answer is None if each.kind == "question" else not each.delivered
            ends = f"{each.sender or 'steer'} -> {each.recipient or 'you'}{' (waiting)' * is_open}"
            lines.append((f"{ends}: {one_line(redact(each.text), 1000)}", "bold" * is_open))
            lines += [(f"  answer: {one_line(redact(each.answer), 1000)}", "dim")] if each.answer else []
    return lines or [("No mail.", "dim")]


async def phases(engine: Retinue, record: Record) -> Lines:
    store = engine.core.store
    root = store.runs.get(record.root)
    if store.runs.report(root.id).workflow is None:
        return [("It is not a workflow.", "dim")]
    lines = []
    for phase, group in groupby(current_children(store, root), lambda each: each.phase):
        tasks = list(group)
        done = sum(task.state.settled for task in tasks)
        lines.append((f"{engine.core.viewer().text(phase or 'no phase')}: {done} of {len(tasks)} done", "bold"))
        lines += [(f"  {task.state:11} {task.name} {one_line(task.title, 100)}", "") for task in tasks[:20]]
    run = run_result(store, root, engine.core.viewer(), with_tasks=False)
    return lines[-_MOST_LINES:] + [(fact, "dim") for fact in wording.script_facts(run, 20)]


async def todos(engine: Retinue, record: Record) -> Lines:
    items = Main(engine.core, host=record.host).todos.items()
    listed = engine.core.viewer().text(list_todos(items)).splitlines()
    return [(line, "") for line in listed[:_MOST_LINES]] or [("No todos.", "dim")]


PANES: dict[str, Callable[[Retinue, Record], Awaitable[Lines]]] = {
    pane.__name__: pane for pane in (transcript, diff, mail, phases, todos)
}
