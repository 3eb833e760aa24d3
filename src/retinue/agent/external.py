"""The executor for another coding agent, over the Agent Client Protocol.

That agent keeps its own conversation and runs its own tools. What it reports is recorded as a transcript.
"""

import asyncio
import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import aclosing, suppress
from typing import Any

import msgspec
from acp.connection import Connection
from acp.exceptions import RequestError

from retinue.agent.compaction import retell
from retinue.agent.protocol import AgentConfig, Link, prompts
from retinue.agent.reporting import Reporting
from retinue.messages import Message, Summary, ToolCall, ToolResult, UserMessage
from retinue.processes.stdio import StdioProcess, talk_to
from retinue.texts import one_line
from retinue.tools.masking import Masker
from retinue.tools.scope import ToolContext, ToolScope
from retinue.tools.secrets import Secrets
from retinue.tools.tool import ToolError
from retinue.tools.toolbox import ceiling_of
from retinue.types import Json, Outcome, State

_PROTOCOL_VERSION = 1
_HISTORY_CHARS = 200_000
_SCHEMA_TRIES = 3
_START_SECONDS = 60
# For an agent that is told to stop at a limit, and does not.
_GRACE_SECONDS = 3
# The kinds of tool that each ceiling allows. An unknown kind could do anything.
_READING = {"read", "search", "think", "fetch"}
_KINDS = {"read": _READING, "write": {*_READING, "edit", "delete", "move"}}


class ExternalExecutor:
    def __init__(self, secrets: Secrets, env: Mapping[str, str]) -> None:
        self._secrets = secrets
        self._env = env

    async def __call__(
        self, agent_config: AgentConfig, scope: ToolScope, transcript: Sequence[Message], link: Link
    ) -> Outcome:
        assert agent_config.external
        logging.getLogger().addHandler(_QUIET)
        variables = {name: self._env[name] for name in agent_config.external.variables if name in self._env}
        if scope.policy:
            variables |= agent_config.external.confined_env
        async with (
            aclosing(ToolContext(scope, self._secrets)) as ctx,
            talk_to(ctx.new_shell(variables), agent_config.external.argv) as process,
        ):
            return await _Conversation(agent_config, process, link, ctx.masker).run(scope.cwd, transcript)


# The library logs a broken peer through the root logger, which would write to a host's terminal.
_QUIET = logging.NullHandler()


class _Conversation:
    def __init__(self, agent_config: AgentConfig, process: StdioProcess, link: Link, masker: Masker) -> None:
        self._masker = masker
        self._agent_config = agent_config
        self._process = process
        self._link = link
        self._reporting = Reporting(agent_config.models[0], link, masker)
        # Updates, requests for permission with their answers to come, and None when a prompt has ended.
        self._inbound: asyncio.Queue[tuple[Json, asyncio.Future[Json] | None] | None] = asyncio.Queue()
        self._connection = Connection(self._receive, process.writer, process.reader)
        self._session = ""
        self._seconds_left = agent_config.limits.timeout_seconds
        self._grace_ends: float | None = None

    async def run(self, cwd: str, transcript: Sequence[Message]) -> Outcome:
        try:
            await self._open(cwd)
            text = self._opening(transcript)
            while mail := await self._link.await_mail(outcome := await self._work(text)):
                text = _joined(mail)
            return outcome
        except TimeoutError:
            if limit := self._limit_reached():
                return Outcome(State.PARTIAL, limit, self._reporting.said)
            stall = f"nothing for {self._agent_config.limits.stall_seconds:g} s (limits.stall_seconds)"
            problem = f"stalled: {stall if self._session else 'it did not start'}"
        except (RequestError, ConnectionError, ValueError, LookupError, TypeError, AttributeError) as error:
            problem = await self._process.last_words() or one_line(f"{error} {getattr(error, 'data', None) or ''}", 500)
            problem += "; log in with that agent's own command" * ("auth" in problem.lower())
        finally:
            with suppress(Exception):
                await self._connection.close()
        return Outcome(State.FAILED, f"{self._agent_config.models[0]}: {problem}", self._reporting.said)

    async def _receive(self, method: str, params: Any, is_notification: bool) -> Any:
        if method == "session/update":
            return self._inbound.put_nowait((params["update"], None))
        if method == "session/request_permission":
            self._inbound.put_nowait((params, answer := asyncio.get_running_loop().create_future()))
            return await answer
        if not is_notification:
            raise RequestError.method_not_found(method)

    async def _open(self, cwd: str) -> None:
        assert self._agent_config.external
        ask, wanted = self._connection.send_request, self._agent_config.external.model
        async with asyncio.timeout(min(self._agent_config.limits.stall_seconds or _START_SECONDS, _START_SECONDS)):
            await ask("initialize", {"protocolVersion": _PROTOCOL_VERSION, "clientCapabilities": {}})
            session = await ask("session/new", {"cwd": cwd, "mcpServers": []})
            self._session = session["sessionId"]
            if wanted:
                option = next(
                    (o["id"] for o in session.get("configOptions") or () if o.get("category") == "model"), "model"
                )
                await ask(
                    "session/set_config_option", {"sessionId": self._session, "configId": option, "value": wanted}
                )
        await asyncio.sleep(0.05)  # some send a greeting, which is no part of the answer
        while not self._inbound.empty():
            self._inbound.get_nowait()

    def _opening(self, transcript: Sequence[Message]) -> str:
        visible = [message for message in transcript if not isinstance(message, Summary)]
        new = len(visible)
        while new and isinstance(visible[new - 1], UserMessage):
            new -= 1
        parts = [
            self._agent_config.system,
            prompts("external_history", history=retell(visible[:new], _HISTORY_CHARS)) if new else "",
        ]
        parts += [message.text for message in visible[new:]] or [prompts("external_go_on")]
        for spec in (spec for spec in self._agent_config.granted if spec.name == self._agent_config.deliver_with):
            parts.append(prompts("external_schema", schema=msgspec.json.encode(spec.parameters).decode()))
        return "\n\n".join(filter(None, parts))

    async def _work(self, text: str) -> Outcome:
        """Prompt it until it has an answer that can stand, or must stop."""
        reporting, tries = self._reporting, 0
        directive = await self._link.checkpoint()
        while True:
            if directive.stop:
                return Outcome(State.PARTIAL, directive.stop, reporting.said)
            stop, between = await self._prompt("\n\n".join(filter(None, [text, _joined(directive.mail)])))
            if limit := self._limit_reached():
                if between:
                    between.cancel()
                return Outcome(State.PARTIAL, limit, reporting.said)
            if between:
                directive, text = await between, prompts("external_go_on")
                continue
            if stop != "end_turn":
                state = State.PARTIAL if stop.startswith("max_") else State.FAILED
                return Outcome(state, f"the agent stopped with {stop}", reporting.said)
            if self._agent_config.deliver_with is None:
                return (
                    Outcome(State.COMPLETED, None, reporting.said)
                    if reporting.answered
                    else Outcome(State.FAILED, "the agent gave no answer", reporting.said)
                )
            result = await self._structured(self._agent_config.deliver_with)
            if result.final or (tries := tries + 1) == _SCHEMA_TRIES:
                return (
                    Outcome(State.COMPLETED, None, "", result.data)
                    if result.final
                    else Outcome(State.FAILED, one_line(result.text, 500), reporting.said)
                )
            directive, text = await self._link.checkpoint(), f"{result.text}\nReply with only the JSON."

    async def _prompt(self, text: str) -> "tuple[str, asyncio.Task[Any] | None]":
        """Why it stopped, and the checkpoint that made it stop, if one did: it is cancelled for a steer or a pause."""
        request = {
            "sessionId": self._session,
            "prompt": [{"type": "text", "text": await self._masker.mask_prompt(text)}],
        }
        prompt = asyncio.create_task(self._connection.send_request("session/prompt", request))
        prompt.add_done_callback(lambda _: self._inbound.put_nowait(None))
        between, is_cancelled = None, False
        try:
            while item := await self._next():
                fields, answer = item
                if answer:
                    answer.set_result(
                        {"outcome": {"outcome": "cancelled"} if is_cancelled else await self._decide(fields)}
                    )
                elif await self._reporting.take(fields) and not is_cancelled and not self._limit_reached():
                    between = asyncio.create_task(self._link.checkpoint())
                    await asyncio.wait([between], timeout=0.05)
                    between = (
                        None if between.done() and not (between.result().mail or between.result().stop) else between
                    )
                if not is_cancelled and (is_cancelled := bool(between or self._limit_reached())):
                    await self._connection.send_notification("session/cancel", {"sessionId": self._session})
            response = prompt.result()
        except BaseException:
            for task in filter(None, (prompt, between)):
                task.cancel()
            raise
        await self._reporting.end_turn(response.get("usage"), is_cut_short=is_cancelled)
        return str(response["stopReason"]), between

    async def _next(self) -> "tuple[Json, asyncio.Future[Json] | None] | None":
        now, stall, left = asyncio.get_running_loop().time, self._agent_config.limits.stall_seconds, self._seconds_left
        if self._limit_reached():
            self._grace_ends = self._grace_ends or now() + _GRACE_SECONDS
            if (stall := self._grace_ends - now()) <= 0:
                raise TimeoutError
        started, runs_out = now(), left is not None and 0 < left < (stall or left + 1)
        try:
            return await asyncio.wait_for(self._inbound.get(), left if runs_out else stall)
        except TimeoutError:
            if not runs_out:
                raise
            left = 0
            return {}, None
        finally:
            self._seconds_left = None if left is None else left - (now() - started)

    def _limit_reached(self) -> str | None:
        """Its turns cannot be seen, so each tool call counts as one."""
        limits, reporting = self._agent_config.limits, self._reporting
        spent = {"max_turns": reporting.calls, "max_tool_calls": reporting.calls, "max_tokens": reporting.usage.tokens}
        reached = [name for name, count in spent.items() if count >= (getattr(limits, name) or count + 1)]
        reached += ["timeout_seconds"] * (self._seconds_left is not None and self._seconds_left <= 0)
        return f"reached its limit ({reached[0]} = {getattr(limits, reached[0]):g})" if reached else None

    async def _decide(self, request: Json) -> Json:
        kind, call = self._reporting.describe(request["toolCall"])
        tools, barred = (
            self._agent_config.tools,
            self._agent_config.external.barred if self._agent_config.external else (),
        )
        is_barred = not tools or call.name in barred or (call.name == "edit" and "write" in barred)
        allowed = kind in _KINDS.get(ceiling_of(tools), [kind]) and not is_barred and not await self._link.permit(call)
        # Never "always", which the agent may save in the user's own settings.
        chosen = next(
            (o for o in request["options"] if o["kind"] == ("allow_once" if allowed else "reject_once")), None
        )
        return {"outcome": "selected", "optionId": chosen["optionId"]} if chosen else {"outcome": "cancelled"}

    async def _structured(self, tool: str) -> ToolResult:
        found = re.search(r"\{.*\}", self._reporting.said, re.DOTALL)
        try:
            call = ToolCall(
                f"result_{self._reporting.calls}", tool, msgspec.json.decode(found[0] if found else "", type=Json)
            )
            result = await self._link.call(call)
        except (msgspec.DecodeError, ToolError) as error:
            return ToolResult(f"the answer is not JSON that fits the schema: {error}")
        await self._reporting.record(call, result)
        return result


def _joined(mail: Sequence[UserMessage]) -> str:
    return "\n\n".join(message.text for message in mail)
