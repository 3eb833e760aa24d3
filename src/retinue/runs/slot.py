"""One run's hold on a slot."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from retinue.records.watcher import Watcher
from retinue.runs.run import Run
from retinue.runs.scheduler import Lane, Scheduler
from retinue.types import Cause, State


class Slot:
    def __init__(self, run: Run, scheduler: Scheduler, watcher: Watcher) -> None:
        self._run = run
        self._scheduler = scheduler
        self._watcher = watcher
        self._held_in: Lane | None = None

    async def take(self) -> None:
        while self._held_in is None or self._is_paused_now():
            self.close()
            await self._run.unpaused()
            lane = self._scheduler.lane(self._run.spec.model)
            await self._scheduler.acquire(lane)
            self._held_in = lane

    def close(self) -> None:
        """Give the slot up. It can be taken again."""
        if lane := self._held_in:
            self._held_in = None
            self._scheduler.release(lane)

    async def outwait_pause(self) -> None:
        if self._is_paused_now():
            async with self.waiting("paused"):
                await self._run.unpaused()

    @asynccontextmanager
    async def waiting(self, reason: str, cause: Cause | None = None) -> AsyncIterator[None]:
        """Give the slot up for a wait. Every wait does, so that no cap can turn waiting into deadlock."""
        run = self._run
        run.enter(State.WAITING, reason, cause)
        self.close()
        yield
        if run.paused:
            run.enter(State.WAITING, "paused")
        elif not self._scheduler.has_room():
            run.enter(State.WAITING, "a free slot", Cause.SLOT)
        await self.take()
        run.enter(State.RUNNING)

    def _is_paused_now(self) -> bool:
        """Whether the run is paused. This does not wait for a poll, so nothing starts once a pause is acknowledged."""
        self._watcher.catch_up()
        return self._run.paused
