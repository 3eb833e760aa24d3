"""Following any run from what it records, whichever process owns it. Whatever is shown here is redacted."""

from collections.abc import AsyncGenerator, Collection, Iterator

from retinue.messages import Reply
from retinue.records.reader import RunReader
from retinue.records.watcher import Watcher
from retinue.store.runs import Record
from retinue.store.store import Store
from retinue.types import Event, EventKind, Tail


class StoredEvents:
    def __init__(self, store: Store, reader: RunReader, watcher: Watcher) -> None:
        self._store = store
        self._reader = reader
        self._watcher = watcher

    async def follow(
        self, top: Record, kinds: Collection[EventKind], *, replay: bool, until_settled: bool = True
    ) -> AsyncGenerator[Event, None]:
        """The states, turns and calls of a run and those below it. With `replay`, the turns so far come first."""
        transcripts = self._store.transcripts
        states: dict[str, object] = {}
        seen = None if replay else transcripts.last_position()
        with self._watcher.subscription() as changed:
            while True:
                changed.clear()
                runs = {each.id: each for each in self._store.runs.subtree(top)}
                if not runs:  # it was pruned
                    return
                tasks = self._task_names(top, runs)
                seen, replies = transcripts.replies_since(seen, list(runs.values()))
                events = [*self._turns(replies, runs, tasks), *_changes_of_state(list(runs.values()), states, tasks)]
                for event in events:
                    if event.kind in kinds:
                        yield event
                if runs[top.id].state.settled or not until_settled:
                    return
                await changed.wait()

    def _turns(
        self, replies: list[tuple[str, Reply]], runs: dict[str, Record], tasks: dict[str, str]
    ) -> Iterator[Event]:
        redact = self._reader.redactor().text
        for run_id, reply in replies:
            yield _event("turn", runs[run_id], tasks[run_id], redact(reply.text))
            for call in reply.calls:
                yield _event("tool", runs[run_id], tasks[run_id], redact(call.summary))

    def _task_names(self, top: Record, runs: dict[str, Record]) -> dict[str, str]:
        """For each run, the name of the root's task that it is part of."""
        task = top
        while task.parent not in (None, task.root):
            task = self._store.runs.get(task.parent)
        names: dict[str, str] = {}
        for each in runs.values():
            names[each.id] = each.name if each.parent == each.root else names.get(each.parent or "", task.name)
        return names

    async def tail(self, record: Record, offset: int, limit: int, seconds: float) -> Tail:
        """What an agent has said, from a position in it. Waits up to `seconds` for there to be more."""
        seen = None
        said = ""

        def has_more() -> bool:
            nonlocal record, seen, said
            record = self._store.runs.get(record.id)
            seen, replies = self._store.transcripts.replies_since(seen, [record])
            for _, reply in replies:
                if text := reply.text.strip():
                    said += self._reader.redactor().text(text) + "\n\n"
            return len(said) > offset or record.state.settled

        has_more()
        offset = min(max(offset, 0), len(said))
        await self._watcher.until(has_more, seconds)
        text = said[offset : offset + max(limit, 1)]
        return Tail(text, offset + len(text), record.state)


def _changes_of_state(runs: list[Record], known: dict[str, object], tasks: dict[str, str]) -> Iterator[Event]:
    """An event for each run whose state is not the `known` one. A run that has settled comes after its children."""
    for each in reversed(runs) if runs[0].state.settled else runs:
        state = each.state, each.reason
        if known.get(each.id) != state:
            known[each.id] = state
            yield _event("state", each, tasks[each.id], each.reason or "")


def _event(kind: EventKind, run: Record, task: str, text: str) -> Event:
    attempt = None if run.parent in (None, run.root) else run.name
    return Event(kind, run.id, task if run.parent else None, run.state, run.usage, text, attempt, cause=run.cause)
