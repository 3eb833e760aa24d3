"""Anthropic's Messages."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from retinue.messages import Reply, ToolResult, UserMessage, Visible
from retinue.models import faults
from retinue.models.calls import DraftCall, finish_calls, spoken
from retinue.models.protocol import CACHED, Provider, Request, as_count
from retinue.types import Json, Usage

PATH = "/v1/messages"
_DEFAULT_OUTPUT_TOKENS = 32_000
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 30_000}
# Claude models up to 4.5 take a token budget for thinking. Later ones take an effort, and refuse a budget.
_TAKES_BUDGET = r"claude-(3|[a-z]+-4(-[015])?(-\d{8}|$|@))"
# A hidden thought, or a long argument that the server holds back, shows only as pings. This many count as progress.
_MOST_PINGS = 200
_STOPS = {"max_tokens": "length", "model_context_window_exceeded": "length", "refusal": "refusal"}


def headers(key: str | None) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})


def body(provider: Provider, model: str, request: Request) -> Json:
    max_tokens = provider.max_output_tokens or min(_DEFAULT_OUTPUT_TOKENS, (provider.context_window or 2**20) // 4)
    sent: Json = {"model": model, "stream": True, "max_tokens": max_tokens, **_thinking(model, request, max_tokens)}
    if request.tools:
        sent["tools"] = [
            {"name": t.name, "description": t.description, "input_schema": t.parameters} for t in request.tools
        ]
    # One breakpoint ends what siblings share, and one moves along with the conversation.
    sent["system"] = [{"type": "text", "text": request.system, **CACHED}]
    turns: list[Json] = []
    for message in request.messages:
        role = "assistant" if isinstance(message, Reply) else "user"
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += _blocks(message)
    turns[-1]["content"][-1] |= CACHED
    sent["messages"] = turns
    if request.tools and not request.may_call:
        sent["tool_choice"] = {"type": "none"}
    return sent


def _thinking(model: str, request: Request, max_tokens: int) -> Json:
    level = request.thinking
    if level is None:
        return {}
    if level == "off":
        return {"thinking": {"type": "disabled"}}
    if "claude" in model and not re.search(_TAKES_BUDGET, model):
        # Summaries show the stall watchdog that a long thought is alive.
        effort = "low" if level == "minimal" else level
        return {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": effort}}
    budget = min(_BUDGETS[level], max_tokens - 1024)
    return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget >= 1024 else {}


def _blocks(message: Visible) -> list[Json]:
    match message:
        case UserMessage():
            return [{"type": "text", "text": message.text}]
        case ToolResult():
            images = [
                {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}}
                for image in message.images
            ]
            content = [{"type": "text", "text": message.text}, *images] if images else message.text
            is_error = message.error and not images  # an error may hold only text
            return [{"type": "tool_result", "tool_use_id": message.call_id, "content": content, "is_error": is_error}]
        case Reply(native=None):
            said = spoken(message)
            text = [{"type": "text", "text": said}] if said else []
            calls = [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in message.calls]
            return text + calls
        case Reply():
            return list(message.native)


class _Delta(Struct, gc=False):
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    partial_json: str | None = None
    stop_reason: str | None = None


class _Event(Struct, gc=False):
    type: str = ""
    index: int = 0
    delta: _Delta | None = None
    content_block: Json | None = None
    message: Json | None = None
    usage: Json | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Event).decode_lines


class _Assembler:
    def __init__(self) -> None:
        self.text: list[str] = []
        self.progress = 0
        self.ended = False
        self._blocks: list[tuple[Json, DraftCall]] = []
        self._open: dict[int, tuple[Json, DraftCall]] = {}
        self._usage: Json = {}
        self._stop: str | None = None
        self._pings_left = 0

    def feed(self, events: bytes) -> None:
        for event in _decode(events):
            self._take(event)

    def _take(self, event: _Event) -> None:
        match event.type:
            case "content_block_delta" if event.delta:
                self._add(event.index, event.delta)
            case "content_block_start" if event.content_block:
                self._start(event.index, event.content_block)
            case "content_block_stop":
                self._pings_left = 0
            case "ping" if self._pings_left:
                self._pings_left -= 1
                self.progress += 1
            case "message_start" if event.message:
                self._usage = event.message.get("usage") or {}
            case "message_delta":
                self._usage |= {name: count for name, count in (event.usage or {}).items() if count}
                if event.delta and event.delta.stop_reason:
                    self._stop = event.delta.stop_reason
            case "message_stop":
                self._stop = self._stop or "end_turn"
                self.ended = True
            case "error":
                raise faults.from_stream(event.error)

    def _start(self, index: int, block: Json) -> None:
        self._open[index] = block, DraftCall(block.get("id"), block.get("name"))
        self._blocks.append(self._open[index])
        if block.get("type") != "text":
            self._pings_left = _MOST_PINGS
            self.progress += 1
        self._add(index, _Delta(block.get("text"), block.get("thinking")))

    def _add(self, index: int, delta: _Delta) -> None:
        if index not in self._open:
            self._start(index, {"type": "text"})
        block, draft = self._open[index]
        self.progress += draft.add(delta.text or delta.partial_json or delta.thinking)
        if delta.text:
            self.text.append(delta.text)
        if delta.signature:
            block["signature"] = (block.get("signature") or "") + delta.signature

    def finish(self) -> Reply:
        if self._stop is None:
            raise faults.cut_short()
        drafts = []
        for block, draft in self._blocks:
            if block["type"] == "tool_use":
                if not draft.pieces:
                    draft.add(block.get("input"))
                drafts.append(draft)
        calls = finish_calls(drafts)
        stop: Any = _STOPS.get(self._stop, "end")
        return Reply("".join(self.text), calls, stop, _usage(self._usage), native=self._signed_blocks())

    def _signed_blocks(self) -> list[Json] | None:
        """The whole reply in its own order, if it holds thinking, which must go back exactly where it was."""
        blocks: list[Json] = []
        for block, draft in self._blocks:
            content = "".join(draft.pieces)
            match block["type"]:
                case "thinking" if block.get("signature"):
                    blocks.append(block | {"thinking": content})
                case "redacted_thinking":
                    blocks.append(block)
                case "text" if content.strip():
                    blocks.append({"type": "text", "text": content})
                case "tool_use":
                    call = draft.finish()
                    blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
        thinks = any("thinking" in block["type"] for block in blocks)
        return blocks if thinks and "thinking" not in blocks[-1]["type"] else None


def _usage(counted: Json) -> Usage:
    read = as_count(counted.get("cache_read_input_tokens"))
    written = as_count(counted.get("cache_creation_input_tokens"))
    uncached = as_count(counted.get("input_tokens"))
    return Usage(uncached + read + written, as_count(counted.get("output_tokens")), read, written, None)


assembler = _Assembler
