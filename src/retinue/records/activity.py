"""What a run is doing now, from its record alone, so that any process can tell."""

from retinue.messages import Reply
from retinue.store.runs import Record
from retinue.store.store import Store
from retinue.types import State


def activity(store: Store, record: Record) -> str:
    """It has yet to be redacted."""
    if record.reason or record.state is not State.RUNNING or not record.agent:
        return record.reason or "paused" * (bool(record.paused) and not record.state.settled)
    last = next(iter(store.transcripts.latest(record.agent, 1)), None)
    return last.calls[0].summary if isinstance(last, Reply) and last.calls else "thinking"
