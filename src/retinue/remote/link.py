"""The link of an agent on a worker. Each step is with the owner before the next begins."""

import asyncio

from msgspec.structs import replace

from retinue.agent.protocol import Directive, prompts
from retinue.engine.engine import Engine
from retinue.messages import Message, Reply, ToolCall, ToolResult, UserMessage
from retinue.remote import protocol
from retinue.remote.cache import Copy
from retinue.remote.caller import Caller
from retinue.remote.protocol import Order
from retinue.tools.toolbox import READERS
from retinue.types import EventKind, Outcome


class RemoteLink:
    def __init__(self, engine: Engine, caller: Caller, order: Order, copy: Copy) -> None:
        self._engine = engine
        self._caller = caller
        self._order = order
        self._copy = copy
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
        if self._caller.draining.is_set():
            self._caller.leave()
        directive: Directive = await self._caller.ask(protocol.Checkpoint(), Directive)
        return replace(directive, mail=told + directive.mail)

    async def permit(self, call: ToolCall) -> str | None:
        return await self._caller.ask(protocol.Permit(call), str | None) if self._order.has_hooks else None

    async def linger(self, outcome: Outcome) -> tuple[UserMessage, ...]:
        await self.save(None, with_files=True)
        return tuple(await self._caller.ask(protocol.Linger(outcome), list[UserMessage]))

    async def call(self, call: ToolCall) -> ToolResult:
        result: ToolResult = await self._caller.ask(protocol.Call(call), ToolResult)
        return result
