"""The tool calls that a transcript leaves without a result."""

from collections.abc import Sequence

from retinue.messages import Message, Reply, ToolResult
from retinue.texts import Texts

prompts = Texts("agent/prompts.md")


def interrupted_results(transcript: Sequence[Message]) -> list[ToolResult]:
    """Results for the calls that were left without one. Such a call may have had its effect, so it never runs again."""
    answered = set()
    for message in reversed(transcript):
        if isinstance(message, Reply):
            unanswered = (call for call in message.calls if call.id not in answered)
            return [ToolResult(prompts("call_interrupted"), call.id, error=True) for call in unanswered]
        if isinstance(message, ToolResult):
            answered.add(message.call_id)
    return []
