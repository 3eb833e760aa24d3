"""Making room in a full context: old turns become notes, and the task and the latest turns stay as they are."""

from collections.abc import Iterator, Sequence

from retinue.agent.history import History, estimate
from retinue.agent.protocol import prompts
from retinue.messages import Reply, Summary, ToolResult, UserMessage, Visible
from retinue.models.protocol import CHARS_PER_TOKEN, Emit, Fault, Model, ModelError, Request
from retinue.texts import clip, fair_share
from retinue.types import Usage

FULL_AT = 0.8
# Shares of the room that the system prompt and the task leave.
_KEPT = 0.3
_NOTES = 0.15
_MOST_NOTE_TOKENS = 4000
_MOST_TRIES = 4


def is_full(history: History, window: int | None) -> bool:
    return window is not None and history.tokens > window * FULL_AT and can_shrink(history)


def can_shrink(history: History) -> bool:
    return any(isinstance(message, Reply) for message in history.messages)


async def summarize(
    history: History, window: int, model: Model, stall_seconds: float | None, emit: Emit, goal: str | None
) -> Summary:
    emit("request", "compacting")
    room = max(window - history.preamble_tokens - estimate([history.task] if history.task else []), window // 8)
    start = _start_of_kept(history.messages, int(room * _KEPT))
    past = history.messages[:start]
    kept = len(history.messages) - start
    note_chars = min(int(room * _NOTES), _MOST_NOTE_TOKENS) * CHARS_PER_TOKEN
    system = prompts("summarizer", words=note_chars // 8)
    usage = Usage()
    text = ""
    for halvings in range(_MOST_TRIES):
        material = UserMessage(retell(past, window * CHARS_PER_TOKEN // 2 >> halvings))
        try:
            reply = await model.complete(Request(system, [material], stall_seconds=stall_seconds), _notes_only(emit))
        except ModelError as error:
            if error.fault is not Fault.OVERFLOW:
                raise
        else:
            usage = reply.usage
            text = reply.text.strip()
            break
    # With no notes from the model, a list of what happened still lets the task go on.
    retold = [message for message in past if message is not history.task]
    notes = clip(text, note_chars) or retell(retold, note_chars)
    return Summary(f"{notes}\n\n{prompts('goal', objective=goal)}" if goal else notes, kept, usage)


def _start_of_kept(messages: Sequence[Visible], tokens: int) -> int:
    """Where the kept messages begin: never between a call and its result, and after at least one reply."""
    first_reply = next(n for n, message in enumerate(messages) if isinstance(message, Reply))
    start = len(messages)
    unanswered = True
    for position in range(len(messages) - 1, first_reply, -1):
        message = messages[position]
        # What the model has been told and has not yet answered stays, whatever its size.
        unanswered = unanswered and isinstance(message, UserMessage)
        tokens -= estimate([message])
        if tokens < 0 and not unanswered:
            break
        if not isinstance(message, ToolResult):
            start = position
    return start


def retell(messages: Sequence[Visible], chars: int) -> str:
    """The messages as plain text of about `chars`. The longest are cut first."""
    entries = list(_entries(messages))
    share = fair_share(map(len, entries), chars)
    return clip("\n\n".join(clip(entry, max(share, 200)) for entry in entries), chars)


def _entries(messages: Sequence[Visible]) -> Iterator[str]:
    for message in messages:
        if isinstance(message, Reply):
            if message.text:
                yield f"[agent] {message.text}"
            yield from (f"[call] {call.name} {call.arguments}" for call in message.calls)
        else:
            yield f"[{'result' if isinstance(message, ToolResult) else 'user'}] {message.text}"


def _notes_only(emit: Emit) -> Emit:
    return lambda kind, text: None if kind == "text" else emit(kind, text)
