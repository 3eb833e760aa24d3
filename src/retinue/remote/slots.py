"""A worker's slots. Temporal polls only for as many shifts as there are free ones."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from temporalio.worker import (
    CustomSlotSupplier,
    SlotMarkUsedContext,
    SlotPermit,
    SlotReleaseContext,
    SlotReserveContext,
)


class Slots(CustomSlotSupplier):
    def __init__(self, count: int) -> None:
        self._free = count
        self._freed = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    async def reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit:
        while self._free <= 0:
            self._freed.clear()
            await self._freed.wait()
        self._free -= 1
        return SlotPermit()

    def try_reserve_slot(self, ctx: SlotReserveContext) -> None:
        """Only workflows ask this."""

    def mark_slot_used(self, ctx: SlotMarkUsedContext) -> None:
        """It was counted when it was reserved."""

    def release_slot(self, ctx: SlotReleaseContext) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._give_back)

    def _give_back(self) -> None:
        self._free += 1
        self._freed.set()

    @contextmanager
    def lent(self) -> Iterator[None]:
        """The slot is taken back even if none is free: an idle poll may hold the last one for ever."""
        self._give_back()
        try:
            yield
        finally:
            self._free -= 1
