"""What a provider's error means for the next attempt."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from retinue.models.protocol import Fault, ModelError
from retinue.texts import one_line

_OVERFLOW = (
    r"context[ _](length|window|size)|prompt (is )?too long|input is too long|request_too_large"
    r"|maximum prompt length|input token count.*exceeds|reduce the length|too many tokens"
    r"|(allowed|range of) input length|model token limit|prompt exceeds max"
)
_SPENT = r"insufficient[ _](quota|balance|credits)|credit balance|billing[ _](hard|error)|usage limits?\b"
# Errors inside a stream have a type where others have a status.
_STATUS_OF = {"rate_limit": 429, "invalid_(request|prompt)|context_length|policy|residency|image": 400}
# By the server's own word on whether to try again.
_OVERRULED = {(Fault.REJECTED, "true"): Fault.TRANSIENT, (Fault.TRANSIENT, "false"): Fault.UNAVAILABLE}


def from_response(status: int, headers: Mapping[str, str], body: bytes) -> ModelError:
    try:
        error = msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeError):
        error = body.decode(errors="replace")
    hint = ""
    if status in (401, 403):
        hint = " (check the provider's key)"
    elif status == 404 or status < 400:
        hint = " (check the model's id and the provider's base_url)"
    fault = _classify(status, error)
    fault = _OVERRULED.get((fault, headers.get("x-should-retry", "")), fault)
    return ModelError(fault, f"HTTP {status}: {_message(error)}{hint}", _retry_after(headers, body))


def from_stream(error: Any) -> ModelError:
    fields = error if isinstance(error, dict) else {}
    kind = f"{fields.get('type')} {fields.get('code')}"
    status = next((status for names, status in _STATUS_OF.items() if re.search(names, kind)), 500)
    if isinstance(fields.get("code"), int) and 400 <= fields["code"] < 600:
        status = fields["code"]
    return ModelError(_classify(status, error), f"error in the stream: {_message(error)}")


def stalled(seconds: float | None) -> ModelError:
    return ModelError(Fault.STALLED, f"stalled: no content for {seconds:g} s (limits.stall_seconds)")


def cut_short() -> ModelError:
    return ModelError(Fault.TRANSIENT, "the stream ended before the reply did")


def _classify(status: int, error: Any) -> Fault:
    text = str(error)
    if status == 402 or re.search(_SPENT, text, re.IGNORECASE):
        return Fault.UNAVAILABLE
    if status == 429:
        return Fault.THROTTLED
    if status == 413 or re.search(_OVERFLOW, text, re.IGNORECASE):
        return Fault.OVERFLOW
    return Fault.TRANSIENT if status in (408, 409) or status >= 500 else Fault.REJECTED


def _message(error: Any) -> str:
    match error:
        case {"message": str() as first, "metadata": {"raw": cause}}:  # OpenRouter, quoting the real provider
            return _message(f"{first}: {cause}")
        case [first, *_] | {"message": str() as first} | {"error": first}:
            return _message(first)
    return one_line(str(error), 500) or "no message"


def _retry_after(headers: Mapping[str, str], body: bytes) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        from email.utils import parsedate_to_datetime

        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    in_body = re.search(rb'"retryDelay": *"(\d+(\.\d+)?)s"', body)  # Gemini
    return float(in_body[1]) if in_body else None
