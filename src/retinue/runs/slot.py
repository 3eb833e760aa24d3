"""One run's hold on a slot."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from retinue.runs.run import Run
from retinue.runs.scheduler import Lane
from retinue.types import State


class Slot:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._scheduler = run.engine.scheduler
        self._held_in: Lane | None = None

    async def take(self) -> None:
        while self._held_in is None or self._run.is_paused_now():
            self.close()
            await self._run.unpaused()
            await self._scheduler.acquire(lane := self._scheduler.lane(self._run.job.agent_config.models[0]))
            self._held_in = lane

    def close(self) -> None:
        """Give the slot up. It can be taken again."""
        if lane := self._held_in:
            self._held_in = None
            self._scheduler.release(lane)

    @asynccontextmanager
    async def waiting(self, reason: str) -> AsyncIterator[None]:
        """Every wait gives its slot up, so that no cap can turn waiting into deadlock."""
        self._run.enter(State.WAITING, reason)
        self.close()
        yield
        if self._run.paused or not self._scheduler.has_room():
            self._run.enter(State.WAITING, "paused" if self._run.paused else "a free slot")
        await self.take()
        self._run.enter(State.RUNNING)
