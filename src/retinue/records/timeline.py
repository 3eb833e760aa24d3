"""What a run has done, for a person: its transcript in passages, and its time in spans."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from retinue.messages import Message, Reply, Summary, ToolResult, UserMessage
from retinue.redaction import Redactor
from retinue.store.runs import Record
from retinue.store.store import Store
from retinue.texts import clip
from retinue.wording import as_json

Doing = Literal["queued", "model", "tools", "waiting"]


class TranscriptEntry(Struct, frozen=True):
    kind: Literal["prompt", "reply", "call", "result", "error", "summary"]
    text: str


class Span(Struct):
    doing: Doing
    start: float
    end: float


def transcript_entries(
    messages: Iterable[Message], redactor: Redactor, most_chars: int, *, whole_calls: bool
) -> Iterator[TranscriptEntry]:
    for message in messages:
        match message:
            case UserMessage():
                found = [TranscriptEntry("prompt", message.text)]
            case Summary():
                found = [TranscriptEntry("summary", message.text)]
            case ToolResult():
                found = [TranscriptEntry("error" if message.error else "result", message.text)]
            case Reply():
                found = [TranscriptEntry("reply", message.text)]
                for call in message.calls:
                    whole = whole_calls and f"{call.name} {as_json(redactor.data(call.arguments))}"
                    found.append(TranscriptEntry("call", whole or call.summary))
        for each in found:
            if text := each.text.strip():  # redacted first, since half a secret would not be recognised
                yield TranscriptEntry(each.kind, clip(redactor.text(text), most_chars))


def timeline(store: Store, record: Record, messages: Sequence[tuple[float, Message]], now: float) -> list[Span]:
    """Time at work goes to whatever ended it: a reply to the model, and all else to tools."""
    marks: list[tuple[float, Message | tuple[str, str | None]]] = [*messages]
    marks += [(at, (state, reason)) for at, state, reason in store.runs.state_changes(record.id)]
    marks.sort(key=lambda mark: mark[0])
    if not record.state.settled:
        is_calling = bool(messages and isinstance(last := messages[-1][1], Reply) and last.calls)
        marks.append((now, ToolResult("") if is_calling else Reply()))
    spans: list[Span] = []
    since = record.created
    doing: Doing | None = "queued"
    for at, mark in marks:
        if doing:
            spent = "model" if doing == "tools" and isinstance(mark, Reply | Summary) else doing
            if spans and (spans[-1].doing, spans[-1].end) == (spent, since):
                spans[-1].end = at
            else:
                spans.append(Span(spent, since, at))
        since, doing = at, _doing(*mark) if isinstance(mark, tuple) else doing
    return spans


def _doing(state: str, reason: str | None) -> Doing | None:
    if state == "running" or (state == "waiting" and reason in ("verify:", "setup:", "validation:")):
        return "tools"
    return "waiting" if state == "waiting" else "queued" if state == "queued" else None
