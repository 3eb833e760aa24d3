"""Ollama's context window.

Ollama cuts a request down to its window without a word, and only says what that is once the model is loaded.
"""

from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from retinue.messages import Reply
from retinue.models.protocol import CHARS_PER_TOKEN, Fault, ModelError, Request
from retinue.models.providers import Endpoint

if TYPE_CHECKING:
    from retinue.models.stream import Http


class _Model(Struct):
    name: str
    context_length: int | None = None


class _Loaded(Struct):
    models: list[_Model]


async def loaded_window(http: "Http", endpoint: Endpoint) -> int | None:
    url = endpoint.provider.base_url.rstrip("/").removesuffix("/v1") + "/api/ps"
    try:
        loaded = msgspec.json.decode(await http.get(url), type=_Loaded).models
    except ValueError:
        return None
    names = endpoint.model.lower(), f"{endpoint.model}:latest".lower()
    return next((model.context_length for model in loaded if model.name.lower() in names), None)


def check_whole(request: Request, reply: Reply, window: int, *, window_was_unknown: bool) -> None:
    """Raises if the model may not have seen all of the request. Whole messages that were dropped leave no sign."""
    size = len(msgspec.json.encode([request.system, request.tools, request.messages])) if window_was_unknown else 0
    if reply.usage.input >= window or (len(request.messages) > 1 and size > window * CHARS_PER_TOKEN):
        problem = f"the request does not fit in Ollama's window of {window:,} tokens"
        raise ModelError(Fault.OVERFLOW, f"{problem}; raise OLLAMA_CONTEXT_LENGTH for its server")
