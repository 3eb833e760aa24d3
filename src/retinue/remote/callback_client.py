"""A worker's end of its calls to an owner."""

import asyncio
from collections.abc import Callable
from datetime import timedelta
from itertools import count
from typing import Any, NoReturn

from msgspec.structs import replace
from temporalio.client import Client
from temporalio.common import RetryPolicy

from retinue.remote import protocol
from retinue.remote.protocol import AnyRequest, Frame, LeaseRequest, from_parts, in_parts
from retinue.remote.slots import SlotHold
from retinue.remote.temporal import BEAT, Lost, execute
from retinue.types import EventKind

# How long a worker that is draining waits for an answer.
_PATIENCE_SECONDS = 15
_CALLING = {
    # How long a worker waits for an owner that has died to be resumed.
    "schedule_to_start_timeout": timedelta(hours=1),
    "heartbeat_timeout": 5 * BEAT,
    "retry_policy": RetryPolicy(BEAT, maximum_interval=BEAT),
}


class CallbackClient:
    def __init__(
        self,
        client: Client,
        lease_request: LeaseRequest,
        hold: SlotHold,
        draining: asyncio.Event,
        end_lease: Callable[[], object],
    ) -> None:
        self.events: list[tuple[EventKind, str]] = []
        self.draining = draining
        self._hold = hold
        self._client = client
        self._lease_request = lease_request
        self._end_lease = end_lease
        self._numbers = count()

    async def ask(self, request: AnyRequest, answer: Any) -> Any:
        """Make a call. A long wait gives the slot up: it may be for an agent that needs one, or for a dead owner."""
        asking = asyncio.create_task(self.ask_briefly(request, answer))
        draining = asyncio.create_task(self.draining.wait())
        try:
            if not (await asyncio.wait([asking], timeout=BEAT.total_seconds()))[0]:
                async with self._hold.waiting():
                    await asyncio.wait([asking, draining], return_when="FIRST_COMPLETED")
                    await asyncio.wait([asking], timeout=_PATIENCE_SECONDS)
                    if not asking.done() or asking.cancelled():
                        self.leave()
            return asking.result()
        finally:
            asking.cancel()
            draining.cancel()

    async def ask_briefly(self, request: AnyRequest, answer: Any) -> Any:
        parts = in_parts(replace(request, events=self.events))
        self.events = []
        while True:
            frame = Frame(self._lease_request.run, self._lease_request.lease, str(next(self._numbers)))
            for index, data in enumerate(parts):
                first = await self._send(replace(frame, index=index, count=len(parts), data=data))
            if not first.again:
                rest = [(await self._send(replace(frame, index=index))).data for index in range(1, first.count)]
                return from_parts([first.data, *rest], answer)

    async def _send(self, frame: Frame) -> Frame:
        name = f"{frame.lease}-{next(self._numbers)}"
        try:
            answer = await execute(
                self._client, protocol.CALL, frame, Frame, name, self._lease_request.queue, **_CALLING
            )
        except Lost:
            self.leave()
        if answer.dismissed:
            self.leave()
        return answer

    def leave(self) -> NoReturn:
        """End the lease, by cancellation: the loop would give any error to the model as a tool's result."""
        self._end_lease()
        raise asyncio.CancelledError
