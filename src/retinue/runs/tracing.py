"""OpenTelemetry spans, by the GenAI conventions. They hold names and counts, and never what anyone said."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from retinue.messages import Message, Reply, ToolResult
from retinue.runs.run import Run
from retinue.types import Event, State

_FLUSH_SECONDS = 3
_PROVIDERS = {"gemini": "gcp.gemini"}


class Tracing:
    """A tracer. It uses the program's own provider if there is one, and else exports as the environment says."""

    def __init__(self, *, has_endpoint: bool) -> None:
        provider = trace.get_tracer_provider()
        self._own = None
        if isinstance(provider, trace.ProxyTracerProvider) and has_endpoint:
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor

            resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "retinue")})
            provider = self._own = TracerProvider(resource=resource, shutdown_on_exit=False)
            self._own.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(timeout=_FLUSH_SECONDS), 65_536))
        self._tracer = provider.get_tracer("retinue", version("retinue"))
        self._runs: dict[str, Span] = {}
        # By run: its tool calls by id, and its request under None.
        self._steps: dict[str, dict[str | None, Span]] = {}

    @contextmanager
    def of(self, run: Run) -> Iterator[None]:
        """Keep a span open for a run. A root's is a child of whatever span its caller is in."""
        operation, name = ("invoke_agent", run.spec.profile) if run.agent else ("invoke_workflow", run.draft.kind)
        attributes = {"gen_ai.operation.name": operation, "retinue.run.id": run.id}
        if run.agent:
            attributes |= {
                "gen_ai.agent.name": name,
                "gen_ai.agent.id": run.agent,
                **_about(run.spec.model),
            }
        else:
            attributes["gen_ai.workflow.name"] = name
        parent = self._runs.get(run.parent.id) if run.parent else None
        context = trace.set_span_in_context(parent) if parent else None
        span = self._runs[run.id] = self._tracer.start_span(f"{operation} {name}", context, attributes=attributes)
        self._steps[run.id] = {}
        try:
            yield
        finally:
            for step in self._steps.pop(run.id).values():
                _end(step, run.state)
            span.set_attribute("retinue.run.state", run.state.value)
            _end(self._runs.pop(run.id), None if run.state in (State.COMPLETED, State.SKIPPED) else run.state)

    def hear(self, run: Run, event: Event) -> None:
        steps = self._steps[run.id]
        parent = trace.set_span_in_context(self._runs[run.id])
        if event.kind == "request":
            if unanswered := steps.pop(None, None):
                _end(unanswered, "no_reply")
            attributes = {"gen_ai.operation.name": "chat", "gen_ai.conversation.id": run.agent or ""}
            attributes |= _about(run.spec.model)
            name = f"chat {attributes['gen_ai.request.model']}"
            steps[None] = self._tracer.start_span(name, parent, SpanKind.CLIENT, attributes)
        elif event.kind == "retry" and None in steps:
            steps[None].add_event("retry")
        elif event.kind == "tool" and (call := event.call):
            attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.name[:64]}
            attributes["gen_ai.tool.call.id"] = call.id
            steps[call.id] = self._tracer.start_span(f"execute_tool {call.name[:64]}", parent, attributes=attributes)

    def record(self, run: Run, message: Message) -> None:
        steps = self._steps[run.id]
        if isinstance(message, Reply) and (span := steps.pop(None, None)):
            usage = message.usage
            reason: str = message.stop
            if reason == "end":
                reason = "tool_call" if message.calls else "stop"
            span.set_attributes(
                {
                    "gen_ai.response.model": message.model.partition("/")[2],
                    "gen_ai.response.finish_reasons": [reason],
                    "gen_ai.usage.input_tokens": usage.input,
                    "gen_ai.usage.output_tokens": usage.output,
                    "gen_ai.usage.cache_read.input_tokens": usage.cache_read,
                    "gen_ai.usage.cache_creation.input_tokens": usage.cache_write,
                }
            )
            _end(span, None)
        elif isinstance(message, ToolResult) and (span := steps.pop(message.call_id, None)):
            _end(span, "tool_error" if message.error else None)

    async def close(self) -> None:
        if self._own:
            await asyncio.to_thread(self._own.shutdown)


def _about(model: str) -> dict[str, str]:
    provider, _, name = model.partition("/")
    return {"gen_ai.provider.name": _PROVIDERS.get(provider, provider), "gen_ai.request.model": name}


def _end(span: Span, error: str | None) -> None:
    if error:
        span.set_attribute("error.type", str(error))
        span.set_status(StatusCode.ERROR)
    span.end()
