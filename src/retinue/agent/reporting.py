"""Turning an external agent's updates into progress and a transcript."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from retinue.agent.protocol import Link
from retinue.messages import Reply, ToolCall, ToolResult
from retinue.texts import clip, well_formed
from retinue.tools.masking import Masker
from retinue.tools.shapes import to_json
from retinue.types import Json, Usage

MAX_CHARS = 16 * 2**20
MOST_OPEN_CALLS = 1000
_RESULT_CHARS = 50_000
# So that a hook for `bash` also sees an external agent's commands.
_NAMES = {"execute": "bash", "search": "grep", "fetch": "web_fetch", "delete": "edit", "move": "edit"}


class Reporting:
    def __init__(self, model: str, link: Link, masker: Masker) -> None:
        # Its last text, and whether that came after its last call.
        self.said = ""
        self.answered = False
        self.calls = 0
        # The totals so far, and how much of them has been recorded.
        self.usage = Usage(cost=None)
        self._recorded = self.usage
        self._model = model
        self._link = link
        self._masker = masker
        self._text: list[str] = []
        self._size = 0
        self._last_call = ""
        self._open: dict[str, Json] = {}
        # The open calls are numbered in the order in which they began.
        self._numbers: dict[str, int] = {}
        self._begun = 0

    async def take(self, update: Json) -> bool:
        """Take in one update. Returns whether that ended a tool call."""
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": str(text)}}:
                self._size += len(text) + 16
                text = well_formed(text)
                self._text.append(text)
                self._link.emit("text", text)
            case {"sessionUpdate": "tool_call" | "tool_call_update"}:
                is_new = update["toolCallId"] not in self._open
                _, call = self.describe(update)
                if is_new:
                    self._link.emit("tool", call.summary)
                if update.get("status") in ("completed", "failed"):
                    fields = self._open.pop(update["toolCallId"])
                    del self._numbers[update["toolCallId"]]
                    await self.record(call, ToolResult(await self._output(fields), error=update["status"] == "failed"))
                    return True
            case {"sessionUpdate": "token_usage", "usage": dict(counts)}:
                self.usage = replace(self.usage + _usage(counts), cost=self.usage.cost)
            case {"sessionUpdate": "usage_update", "cost": {"currency": "USD", "amount": amount}}:
                self.usage = replace(self.usage, cost=float(amount))
        if self._size > MAX_CHARS or len(self._open) > MOST_OPEN_CALLS:
            raise ValueError(
                f"it sent more than {MAX_CHARS // 2**20} MB in one reply, or {MOST_OPEN_CALLS} calls at once"
            )
        return False

    def describe(self, update: Json) -> tuple[str, ToolCall]:
        """A call's kind, and the call, from all that has been said about it."""
        fields = self._open.setdefault(update["toolCallId"], {})
        fields |= {name: value for name, value in update.items() if value is not None}
        kind = str(fields.get("kind", "other"))
        given = fields.get("rawInput")
        arguments = dict(given) if isinstance(given, dict) else {}
        if paths := fields.get("locations"):
            arguments.setdefault("path", paths[0]["path"])
        arguments = arguments or {"command" if kind == "execute" else "title": fields.get("title", "")}
        number = self._numbers.setdefault(update["toolCallId"], self._begun)
        self._begun = max(self._begun, number + 1)
        return kind, ToolCall(f"external_{number}", _NAMES.get(kind, kind), arguments)

    async def record(self, call: ToolCall, result: ToolResult) -> None:
        """Record a call together with its result. That waits until it ends, since several may be open at once."""
        self.calls += 1
        await self._reply(call)
        await self._link.record(replace(result, call_id=call.id))

    async def end_turn(self, counts: Mapping[str, Any] | None, *, is_cut_short: bool) -> None:
        if counts and not self.usage.tokens:
            self.usage = replace(_usage(counts), cost=self.usage.cost)
        if is_cut_short:
            # Recorded as it stands, this would pass for an answer when the task is resumed.
            self.said = "".join(self._text) or self.said
            self._text = []
        else:
            await self._reply()

    async def _reply(self, *calls: ToolCall) -> None:
        text = "".join(self._text)
        self._text = []
        self._size = 0
        if text.strip():
            self.said = text
        # Text before a call is no answer, unless that call was only a thought.
        self.answered = bool(text.strip()) or (self.answered and not calls and self._last_call == "think")
        self._last_call = calls[0].name if calls else ""
        new_usage = _difference(self.usage, self._recorded)
        self._recorded = self.usage
        await self._link.record(Reply(text, calls, usage=new_usage, model=self._model))

    async def _output(self, fields: Json) -> str:
        texts = [part["content"].get("text", "") for part in fields.get("content", ()) if part.get("type") == "content"]
        text = "\n".join(texts) or (to_json(fields["rawOutput"]) if "rawOutput" in fields else "(no output)")
        return clip(await self._masker.mask(well_formed(text)), _RESULT_CHARS)


def _difference(now: Usage, before: Usage) -> Usage:
    return Usage(
        now.input - before.input,
        now.output - before.output,
        now.cache_read - before.cache_read,
        now.cache_write - before.cache_write,
        None if now.cost is None else now.cost - (before.cost or 0),
    )


def _usage(counts: Mapping[str, Any]) -> Usage:
    read = int(counts.get("cachedReadTokens") or 0)
    written = int(counts.get("cachedWriteTokens") or 0)
    output = int(counts.get("outputTokens") or 0)
    return Usage(max(int(counts.get("totalTokens") or 0) - output, 0), output, read, written)
