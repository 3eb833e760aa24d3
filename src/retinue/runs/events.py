"""Following a run that this process owns, as it goes. Whatever is shown here is redacted."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Collection, Iterator, Mapping
from itertools import islice

from msgspec.structs import replace

from retinue.redaction import Redactor, unfinished
from retinue.runs.run import Run
from retinue.types import Event, EventKind


async def live_events(
    run: Run, kinds: Collection[EventKind], live: Mapping[str, Run], redactor: Redactor
) -> AsyncGenerator[Event, None]:
    """The state of a run and of those below it, and then their events. These include each reply as it streams."""
    queue: asyncio.Queue[Event] = asyncio.Queue()
    for each in [*islice(run.walk(), 1, None), run]:
        queue.put_nowait(each.event("state", each.reason or ""))
    redaction = _EventRedaction(redactor)
    needed: set[EventKind] = {"state", *kinds}
    if "text" in kinds:
        needed |= {"turn", "retry"}  # these end a stream

    def hear(event: Event) -> None:
        if run.parent is None or run in live[event.run].lineage:
            queue.put_nowait(event)

    with run.heard_by(hear, needed):
        while True:
            event = await queue.get()
            for safe in redaction.take(event):
                if safe.kind in kinds:
                    yield safe
            if event.run == run.id and event.kind == "state" and event.state.settled:
                return


class _EventRedaction:
    """Redacts events. A secret may be split between deltas, so the last word of a stream waits for its end."""

    def __init__(self, redactor: Redactor) -> None:
        self._redact = redactor.text
        self._held: defaultdict[str, str] = defaultdict(str)

    def take(self, event: Event) -> Iterator[Event]:
        if event.kind == "text":
            text = self._held[event.run] + event.text
            cut = unfinished(text)
            self._held[event.run] = text[cut:]
            if cut:
                yield replace(event, text=self._redact(text[:cut]))
            return
        if event.kind in ("turn", "retry"):
            rest = self._held.pop(event.run, "")
            if rest and event.kind == "turn":
                yield replace(event, kind="text", text=self._redact(rest))
        call = event.call
        if call and call.path:
            call = replace(call, path=self._redact(call.path))
        yield replace(event, text=self._redact(event.text), call=call)
