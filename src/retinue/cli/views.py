"""Results and events as plain text."""

import time
from collections.abc import Sequence

import msgspec

from retinue.texts import one_line
from retinue.types import Event, RunResult, State, TaskResult, Usage

_MOST_FILES = 20


def answer(result: RunResult) -> str:
    """A lone task that simply succeeded gives just its output, so that it can be piped."""
    first = result.tasks[0]
    if len(result.tasks) == 1 and first.state is State.COMPLETED and not (first.files or first.notes or first.checkout):
        return _body(first)
    return "\n\n".join(map(task, result.tasks))


def task(result: TaskResult, *, detailed: bool = False) -> str:
    lines = [f"## {result.id} ({result.state}): {one_line(result.title, 70)}"]
    if detailed:
        lines.append(f"{result.agent} on {result.model}; {counted(result.turns, 'turn')}, {spending(result.usage)}")
    lines += [f"reason: {result.reason}"] * bool(result.reason)
    if files := result.files if detailed else result.files[:_MOST_FILES]:
        more = len(result.files) - len(files)
        lines.append(f"files: {', '.join(files)}" + f", and {more} more" * bool(more))
    if result.question:
        lines += [f"question: {result.question}", f'next: retinue answer {result.run} "TEXT"']
    if result.landing:
        lines.append(f"landing: {result.landing}")
    lines += (f"{name}: {place}" for name in ("ref", "patch", "checkout") if (place := getattr(result, name)))
    if result.ref:
        lines.append(f"next: retinue diff|apply|discard {result.run}")
    lines += (f"note: {note}" for note in result.notes)
    return "\n\n".join(filter(None, ["\n".join(lines), _body(result)]))


def whole(result: RunResult) -> str:
    head = [
        f"# {closing_line(result)}",
        f"started {time.strftime('%Y-%m-%d %H:%M', time.localtime(result.created))} in {result.cwd}",
    ]
    head += (f"note: {note}" for note in result.notes)
    return "\n\n".join(["\n".join(head), *(task(each, detailed=True) for each in result.tasks)])


def _body(result: TaskResult) -> str:
    if result.data is None:
        return result.output.strip()
    return msgspec.json.format(msgspec.json.encode(result.data)).decode()


def closing_line(result: RunResult) -> str:
    seconds = (result.finished or time.time()) - result.created
    reason = f" ({one_line(result.reason, 300)})" if result.reason else ""
    return f"{result.id} {result.state}{reason}; {duration(seconds)}, {spending(result.usage)}"


def progress_line(event: Event) -> str:
    name = "/".join(filter(None, (event.task, event.attempt)))
    if event.kind != "state":
        return f"{name}: {event.text}"
    hint = f'; retinue answer {event.run} "TEXT"' if event.text.startswith("question: ") else ""
    spent = f"; {spending(event.usage)}" if event.state.settled else ""
    return f"{name}: {event.state}" + (f" ({one_line(event.text, 300)})" if event.text else "") + spent + hint


def tail_line(event: Event) -> str:
    name = "/".join(filter(None, (event.task, event.attempt)))
    return f"{name}> {one_line(event.text, 200)}" if event.kind == "tool" else f"{name}: {event.text.strip()}"


def listing(results: Sequence[RunResult]) -> str:
    rows = [
        (r.id, r.state, f"{duration(time.time() - r.created)} ago", tokens(r.usage), cost(r.usage) or "-", _about(r))
        for r in results
    ]
    return table([("RUN", "STATE", "STARTED", "TOKENS", "COST", "TASK"), *rows])


def _about(result: RunResult) -> str:
    return one_line(result.title, 60) + (f" [{one_line(result.reason, 120)}]" if result.reason else "")


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def spending(usage: Usage) -> str:
    return ", ".join(filter(None, [f"{tokens(usage)} tokens", cost(usage)]))


def tokens(usage: Usage) -> str:
    count = usage.tokens
    return str(count) if count < 1000 else f"{count / 1e3:.1f}k" if count < 999_950 else f"{count / 1e6:.1f}M"


def cost(usage: Usage) -> str | None:
    if usage.cost is None or not usage.tokens:
        return None
    return f"${usage.cost:.2f}" if usage.cost >= 1 else f"${usage.cost:.4f}"


def duration(seconds: float) -> str:
    for size, unit in (86_400, "d"), (3600, "h"), (60, "min"):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
