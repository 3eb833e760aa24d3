"""The link of an agent on a worker. Each step is with the owner before the next begins."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import timedelta
from itertools import count
from typing import Any, NoReturn

from msgspec.structs import replace
from temporalio.client import ActivityFailureError, Client
from temporalio.common import RetryPolicy

from retinue.agent.protocol import Directive, prompts
from retinue.engine.engine import Engine
from retinue.messages import Message, Reply, ToolCall, ToolResult, UserMessage
from retinue.remote import protocol
from retinue.remote.cache import Copy
from retinue.remote.protocol import AnyRequest, Frame, Order, Summons, from_parts, in_parts
from retinue.remote.temporal import BEAT, execute
from retinue.tools.toolbox import READERS
from retinue.types import EventKind, Outcome

_CALLING = {
    # How long a worker waits for an owner that has died to be resumed.
    "schedule_to_start_timeout": timedelta(hours=1),
    "heartbeat_timeout": 5 * BEAT,
    "retry_policy": RetryPolicy(BEAT, maximum_interval=BEAT),
}


class Caller:
    def __init__(self, client: Client, summons: Summons, end_shift: Callable[[], object]) -> None:
        self.events: list[tuple[EventKind, str]] = []
        self._client = client
        self._summons = summons
        self._end_shift = end_shift
        self._numbers = count()

    async def ask(self, request: AnyRequest, answer: Any) -> Any:
        events, self.events = self.events, []
        parts = in_parts(replace(request, events=events))
        while True:
            frame = Frame(self._summons.run, self._summons.shift, str(next(self._numbers)))
            for index, data in enumerate(parts):
                first = await self._send(replace(frame, index=index, count=len(parts), data=data))
            if not first.again:
                rest = [(await self._send(replace(frame, index=index))).data for index in range(1, first.count)]
                return from_parts([first.data, *rest], answer)

    async def _send(self, frame: Frame) -> Frame:
        name = f"{frame.shift}-{next(self._numbers)}"
        try:
            answer = await execute(self._client, protocol.CALL, frame, Frame, name, self._summons.queue, **_CALLING)
        except ActivityFailureError:
            self.leave()
        return self.leave() if answer.dismissed else answer

    def leave(self) -> NoReturn:
        """By cancellation, since the loop would give any error to the model as a tool's result."""
        self._end_shift()
        raise asyncio.CancelledError


class RemoteLink:
    def __init__(
        self,
        engine: Engine,
        caller: Caller,
        order: Order,
        copy: Copy,
        draining: asyncio.Event,
        without_slot: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._engine = engine
        self._caller = caller
        self._order = order
        self._copy = copy
        self._draining = draining
        self._without_slot = without_slot
        self._saving = asyncio.Lock()
        self._may_write: set[str] = set()
        self._conflicts: list[str] = []

    def emit(self, kind: EventKind, text: str) -> None:
        if kind in ("note", "retry"):  # they ride on the next call
            self._caller.events.append((kind, self._engine.redactor.text(text)))

    async def record(self, message: Message) -> None:
        if isinstance(message, Reply):
            own = {*self._order.job.launch.tools} - {*READERS}
            self._may_write = {call.id for call in message.calls if call.name in own}
        elif isinstance(message, ToolResult) and message.wrote:
            inside = self._copy.inside(message.wrote)
            self._copy.written.update([str(inside)] if inside else [])
            message = replace(message, wrote=inside and str(inside))
        await self.save(message, with_files=isinstance(message, ToolResult) and message.call_id in self._may_write)

    async def save(self, message: Message | None, *, with_files: bool) -> None:
        async def exchange() -> None:
            async with self._saving:
                delta = await self._engine.blocking(self._copy.delta) if with_files else None
                if message or delta or self._caller.events:
                    request = protocol.Save(message, self._copy.since, delta)
                    catchup: protocol.Catchup = await self._caller.ask(request, protocol.Catchup)
                    self._conflicts += catchup.conflicts
                    if delta or catchup.files:
                        await self._engine.blocking(self._copy.saved, delta, catchup)

        await asyncio.shield(exchange())

    async def checkpoint(self) -> Directive:
        told: tuple[UserMessage, ...] = ()
        if self._conflicts:
            told, self._conflicts = (UserMessage(prompts("undone", paths=", ".join(self._conflicts)), "mail"),), []
            await self.record(*told)
        if self._draining.is_set():
            self._caller.leave()
        directive: Directive = await self._waiting(protocol.Checkpoint(), Directive)
        return replace(directive, mail=told + directive.mail)

    async def permit(self, call: ToolCall) -> str | None:
        return await self._waiting(protocol.Permit(call), str | None) if self._order.has_hooks else None

    async def linger(self, outcome: Outcome) -> tuple[UserMessage, ...]:
        await self.save(None, with_files=True)
        return tuple(await self._waiting(protocol.Linger(outcome), list[UserMessage]))

    async def call(self, call: ToolCall) -> ToolResult:
        result: ToolResult = await self._waiting(protocol.Call(call), ToolResult)
        return result

    async def _waiting(self, request: AnyRequest, answer: Any) -> Any:
        """A long wait gives its slot up, since it may be for an agent that needs one."""
        asking = asyncio.create_task(self._caller.ask(request, answer))
        draining = asyncio.create_task(self._draining.wait())
        try:
            if not (await asyncio.wait([asking], timeout=BEAT.total_seconds()))[0]:
                with self._without_slot():
                    await asyncio.wait([asking, draining], return_when="FIRST_COMPLETED")
            return asking.result() if asking.done() else self._caller.leave()
        finally:
            asking.cancel()
            draining.cancel()
