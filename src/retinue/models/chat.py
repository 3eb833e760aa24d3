"""OpenAI's Chat Completions, with the extensions of the providers that speak it."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from retinue.messages import Image, Reply, ToolResult, UserMessage
from retinue.models import faults
from retinue.models.calls import DraftCall, finish_calls, spoken
from retinue.models.protocol import CACHED, Provider, Request, as_count
from retinue.types import Json, Usage

PATH = "/chat/completions"
# Gemini refuses a call without a signature, and documents this value for calls that it did not make.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
# Servers have finish reasons of their own, such as Gemini's "function_call_filter: MALFORMED_FUNCTION_CALL".
_BROKEN = r"(?i)error|abort|cancel|insufficient|timeout|malformed|function_call_filter"
_FULL = r"(?i)length|max_tokens|context_window"


def headers(key: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def body(provider: Provider, model: str, request: Request) -> Json:
    sent: Json = {"model": model, "stream": True, "stream_options": {"include_usage": True}}
    sent |= _thinking(provider, request)
    if provider.max_output_tokens:
        sent["max_completion_tokens" if provider.dialect == "openai" else "max_tokens"] = provider.max_output_tokens
    if provider.dialect in ("openai", "openrouter") and request.prefix:
        sent["prompt_cache_key"] = request.prefix
    system: str | list[Json] = request.system
    if provider.dialect == "openrouter" and model.startswith("anthropic/"):
        sent |= CACHED
        system = [{"type": "text", "text": request.system, **CACHED}]
    if request.tools:
        sent["tools"] = [
            {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.parameters}}
            for t in request.tools
        ]
    sent["messages"] = [{"role": "system", "content": system}, *_messages(provider, request)]
    if request.tools and not request.may_call:
        sent["tool_choice"] = "none"
    return sent


def _thinking(provider: Provider, request: Request) -> Json:
    effort = "none" if request.thinking == "off" else request.thinking
    match provider.dialect, effort:
        case _, None:
            return {}
        case "openrouter", _:
            return {"reasoning": {"effort": effort}}
        case "deepseek", "none":
            return {"thinking": {"type": "disabled"}}
        case "gemini", "xhigh" | "max":
            return {"reasoning_effort": "high"}
    return {"reasoning_effort": effort}


def _messages(provider: Provider, request: Request) -> Iterator[Json]:
    # A tool message cannot hold an image, so images follow the turn's results as a user message.
    images: list[Image] = []
    for message in request.messages:
        if isinstance(message, ToolResult):
            images += message.images
            yield {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
            continue
        if images:
            yield _image_message(images)
            images = []
        if isinstance(message, UserMessage):
            yield {"role": "user", "content": message.text}
        else:
            yield _assistant(provider, message)
    if images:
        yield _image_message(images)


def _image_message(images: list[Image]) -> Json:
    return {"role": "user", "content": [{"type": "image_url", "image_url": {"url": image.url}} for image in images]}


def _assistant(provider: Provider, reply: Reply) -> Json:
    native = dict(reply.native or ())
    signatures = native.pop("calls", {})
    if provider.dialect == "gemini" and reply.calls and not signatures:
        signatures = {reply.calls[0].id: _UNSIGNED}
    if provider.dialect == "deepseek":
        native.setdefault("reasoning_content", "")
    sent: Json = {"role": "assistant", "content": spoken(reply), **native}
    for call in reply.calls:
        function = {"name": call.name, "arguments": msgspec.json.encode(call.arguments).decode()}
        signature = {"extra_content": signatures[call.id]} if call.id in signatures else {}
        sent.setdefault("tool_calls", []).append({"id": call.id, "type": "function", "function": function, **signature})
    return sent


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: Any = None


class _CallDelta(Struct, gc=False):
    index: int | None = None
    id: str | int | None = None
    function: _Function | None = None
    extra_content: Any = None


class _Delta(Struct, gc=False):
    content: str | list[Json] | None = None
    refusal: str | None = None
    tool_calls: list[_CallDelta] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Json] | None = None
    extra_content: Any = None


class _Choice(Struct, gc=False):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: Json | None = None
    error: Any = None
    # vLLM puts an error's fields at the top.
    message: Any = None
    code: Any = None
    done: bool = False


_decode = msgspec.json.Decoder(_Chunk, strict=False).decode_lines


class _Assembler:
    def __init__(self) -> None:
        self.text: list[str] = []
        self.progress = 0
        self.ended = False
        self._calls: list[DraftCall] = []
        self._by_index: dict[int | None, DraftCall] = {}
        self._signatures: dict[DraftCall, Any] = {}
        self._thoughts: dict[str, list[str]] = {}
        self._native: Json = {}
        self._usage: Json = {}
        self._finish: str | None = None
        self._refused = False

    def feed(self, events: bytes) -> None:
        for chunk in _decode(events):
            for choice in chunk.choices or ():
                if choice.finish_reason:
                    self._finish = choice.finish_reason
                if choice.delta:
                    self._take(choice.delta)
            if chunk.error or chunk.message:
                raise faults.from_stream(chunk.error or {"message": chunk.message, "code": chunk.code})
            if chunk.usage:
                self._usage = chunk.usage
            if chunk.done:
                self._finish = self._finish or "stop"
                self.ended = True

    def _take(self, delta: _Delta) -> None:
        if text := delta.content:
            self.text.append(text if isinstance(text, str) else "".join(part.get("text", "") for part in text))
        if delta.refusal:
            self.text.append(delta.refusal)
            self._refused = True
        if thought := delta.reasoning_content or delta.reasoning:
            field = "reasoning_content" if delta.reasoning_content else "reasoning"
            self._thoughts.setdefault(field, []).append(thought)
            self.progress += len(thought.strip())
        if delta.reasoning_details:
            self._add_details(delta.reasoning_details)
        if delta.extra_content:
            self._native["extra_content"] = delta.extra_content
        if delta.tool_calls:
            for piece in delta.tool_calls:
                self._add_to_call(piece)

    def _add_details(self, pieces: list[Json]) -> None:
        """Join pieces of reasoning. OpenRouter streams a block's text in pieces, and wants the block back whole."""
        blocks = self._native.setdefault("reasoning_details", [])
        for piece in pieces:
            field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
            last = blocks[-1] if blocks else {}
            same_block = all(last.get(key) == piece.get(key) for key in ("type", "index"))
            if field and same_block and not last.get("signature"):
                text = (last.get(field) or "") + (piece.get(field) or "")
                last.update({key: value for key, value in piece.items() if value}, **{field: text})
            else:
                blocks.append(piece)
            self.progress += len((piece.get(field or "data") or "").strip())

    def _add_to_call(self, piece: _CallDelta) -> None:
        function = piece.function or _Function()
        call_id = "" if piece.id is None else str(piece.id)
        if (call := self._continued(piece.index, call_id, function)) is None:
            if not function.name and not call_id:
                return
            call = DraftCall()
            self._calls.append(call)
            self.progress += 1
        self._by_index[piece.index] = call
        call.id = call.id or call_id
        if function.name and function.name != call.name:
            call.name += function.name
        self.progress += call.add(function.arguments)
        if piece.extra_content:
            self._signatures[call] = piece.extra_content

    def _continued(self, index: int | None, call_id: str, function: _Function) -> DraftCall | None:
        """The call that a piece belongs to, or None if it starts one.

        Servers omit `index`, repeat it for different calls, or change it within one. Some repeat the name in every
        piece, and some give every piece a new id.
        """
        arguments = function.arguments
        if not function.name:
            return self._continued_without_name(index, call_id, arguments)
        call = self._by_index.get(index)
        if call is None or not call.name:
            return call
        opens = isinstance(arguments, dict) or (isinstance(arguments, str) and arguments.lstrip().startswith("{"))
        begun = any(call.pieces)
        if call_id and call.id and call_id != call.id:
            return call if begun and arguments and not opens and function.name == call.name else None
        if function.name != call.name:
            return None if begun else call
        return None if begun and opens and not call.finish().fault else call

    def _continued_without_name(self, index: int | None, call_id: str, arguments: Any) -> DraftCall | None:
        if call_id:
            for call in self._calls:
                if call.id == call_id:
                    return call
            if not arguments:
                return None
        if index in self._by_index:
            return self._by_index[index]
        return self._calls[-1] if self._calls else None

    def finish(self) -> Reply:
        if self._finish is None or re.search(_BROKEN, self._finish):
            raise faults.cut_short()
        calls = finish_calls(self._calls)
        native = self._native | {field: "".join(pieces) for field, pieces in self._thoughts.items()}
        if self._signatures:
            native["calls"] = {call.id: signature for call, signature in self._signatures.items()}
        stop: Any = "end"
        if self._refused or self._finish.startswith("content_filter"):
            stop = "refusal"
        elif re.search(_FULL, self._finish):
            stop = "length"
        return Reply("".join(self.text), calls, stop, _usage(self._usage), native=native or None)


def _usage(counted: Json) -> Usage:
    details = counted.get("prompt_tokens_details") or {}
    prompt = as_count(counted.get("prompt_tokens"))
    # Gemini bills thinking as output, but counts it only in the total.
    output = max(as_count(counted.get("completion_tokens")), as_count(counted.get("total_tokens")) - prompt)
    cached = as_count(details.get("cached_tokens") or counted.get("prompt_cache_hit_tokens"))
    # With the user's own key, OpenRouter's `cost` is only its fee.
    upstream = (counted.get("cost_details") or {}).get("upstream_inference_cost") if counted.get("is_byok") else 0
    costs: list[Any] = [counted.get("cost"), upstream]
    billed = float(sum(costs)) if all(isinstance(cost, int | float) for cost in costs) else None
    return Usage(prompt, output, cached, as_count(details.get("cache_write_tokens")), billed)


assembler = _Assembler
