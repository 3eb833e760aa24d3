"""Following a run as it goes: its events, and its text. Whatever is shown here is redacted."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Collection, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from msgspec.structs import replace

from retinue.messages import Reply
from retinue.redaction import Redactor, unfinished
from retinue.runs.run import Run
from retinue.store.runs import Record
from retinue.types import Event, EventKind, Tail

if TYPE_CHECKING:
    from retinue.engine import Engine


async def live_events(run: Run, kinds: Collection[EventKind]) -> AsyncGenerator[Event, None]:
    """For a run that this process owns. These include each reply's text as it streams."""
    queue: asyncio.Queue[Event] = asyncio.Queue()
    for each in [*islice(run.walk(), 1, None), run]:
        queue.put_nowait(each.event("state", each.reason or ""))
    shown = _Shown(run.engine.redactor)
    ends: list[EventKind] = ["turn", "retry"] if "text" in kinds else []

    def hear(event: Event) -> None:
        if run.parent is None or run in run.engine.live[event.run].lineage:
            queue.put_nowait(event)

    with run.heard_by(hear, {"state", *kinds, *ends}):
        while True:
            event = await queue.get()
            for safe in shown.take(event):
                if safe.kind in kinds:
                    yield safe
            if event.run == run.id and event.kind == "state" and event.state.settled:
                return


class _Shown:
    """Redacts events. A secret may be split between deltas, so the last word of a stream waits for its end."""

    def __init__(self, redactor: Redactor) -> None:
        self._redact = redactor.text
        self._held: defaultdict[str, str] = defaultdict(str)

    def take(self, event: Event) -> Iterator[Event]:
        if event.kind == "text":
            text = self._held[event.run] + event.text
            cut = unfinished(text)
            self._held[event.run] = text[cut:]
            yield from [replace(event, text=self._redact(text[:cut]))] if cut else ()
            return
        if event.kind in ("turn", "retry") and (rest := self._held.pop(event.run, "")) and event.kind == "turn":
            yield replace(event, kind="text", text=self._redact(rest))
        call = event.call and replace(event.call, path=event.call.path and self._redact(event.call.path))
        yield replace(event, text=self._redact(event.text), call=call)


async def stored_events(
    engine: "Engine", record: Record, kinds: Collection[EventKind], *, replay: bool, follow: bool = True
) -> AsyncGenerator[Event, None]:
    """For any run, from what it records: states, turns and calls. With `replay`, the turns so far come first."""
    store = engine.store
    states: dict[str, object] = {}
    seen = None if replay else store.transcripts.last_position()
    with engine.changes.subscription() as changed:
        while True:
            changed.clear()
            runs = {each.id: each for each in store.runs.subtree(record)}
            if not runs:  # it was pruned
                return
            names = {record.parent: _task_of(engine, record)}
            for each in runs.values():
                names[each.id] = each.name if each.parent == each.root else names[each.parent]
            seen, messages = store.transcripts.replies_since(seen, list(runs.values()))
            events, redact = [], engine.viewer().text
            for run_id, reply in messages:
                events.append(_event("turn", runs[run_id], names, redact(reply.text)))
                events += (_event("tool", runs[run_id], names, redact(call.summary)) for call in reply.calls)
            for each in reversed(runs.values()) if runs[record.id].state.settled else runs.values():
                if states.get(each.id) != (state := (each.state, each.reason)):
                    states[each.id] = state
                    events.append(_event("state", each, names, each.reason or ""))
            for event in events:
                if event.kind in kinds:
                    yield event
            if runs[record.id].state.settled or not follow:
                return
            await changed.wait()


def _task_of(engine: "Engine", record: Record) -> str:
    while record.parent not in (None, record.root):
        record = engine.store.runs.get(record.parent)
    return record.name


def _event(kind: EventKind, run: Record, names: dict[str | None, str], text: str) -> Event:
    if run.parent in (None, run.root):
        return Event(kind, run.id, run.name if run.parent else None, run.state, run.usage, text)
    return Event(kind, run.id, names[run.id], run.state, run.usage, text, run.name)


async def tail(engine: "Engine", record: Record, offset: int, limit: int, seconds: float) -> Tail:
    """What an agent has said, from a position in it. Waits up to `seconds` for there to be more."""
    seen, said = None, ""

    def has_more() -> bool:
        nonlocal record, seen, said
        record = engine.store.runs.get(record.id)
        seen, replies = engine.store.transcripts.replies_since(seen, [record])
        said += "".join(_paragraph(engine, reply) for _, reply in replies)
        return len(said) > offset or record.state.settled

    has_more()
    offset = min(max(offset, 0), len(said))
    await engine.changes.until(has_more, seconds)
    text = said[offset : offset + max(limit, 1)]
    return Tail(text, offset + len(text), record.state)


def _paragraph(engine: "Engine", reply: Reply) -> str:
    return engine.viewer().text(reply.text.strip()) + "\n\n" if reply.text.strip() else ""
