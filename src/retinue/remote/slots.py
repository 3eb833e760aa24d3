"""A worker's slots. Temporal polls only for as many leases as there are free ones."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext

from temporalio.worker import (
    CustomSlotSupplier,
    SlotMarkUsedContext,
    SlotPermit,
    SlotReleaseContext,
    SlotReserveContext,
)


class Slots(CustomSlotSupplier):
    def __init__(self, count: int) -> None:
        # An idle poll holds a reservation, so those cannot also bound the leases that come back from a wait.
        self.at_work = asyncio.Semaphore(count)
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
        """Lets Temporal poll for one more lease meanwhile."""
        self._give_back()
        try:
            yield
        finally:
            self._free -= 1


class SlotHold:
    """One lease's hold on a slot."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._is_held = self._is_over = False
        self._taking = asyncio.Lock()

    async def take(self) -> None:
        async with self._taking:
            if not self._is_held:
                self._is_held = await self._slots.at_work.acquire()
            if self._is_over:
                self.close()

    def close(self) -> None:
        if self._is_held:
            self._is_held = False
            self._slots.at_work.release()

    def give_up(self) -> None:
        """For good. A save that was cut short may still come back from its wait."""
        self._is_over = True
        self.close()

    @asynccontextmanager
    async def waiting(self) -> AsyncIterator[None]:
        with self._slots.lent() if self._is_held else nullcontext():
            self.close()
            yield
        await self.take()
