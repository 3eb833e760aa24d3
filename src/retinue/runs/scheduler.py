"""Slots for agents: first come, first served, under a global cap and a cap for each lane."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable
from itertools import count

from retinue.config.settings import Concurrency


class Lane:
    """The agents that share one provider's cap, or one model's."""

    def __init__(self, cap: int) -> None:
        self.cap = cap
        self.running = 0
        self.queue: OrderedDict[int, asyncio.Future[None]] = OrderedDict()


def next_lane(lanes: Iterable[Lane], running: int, cap: int) -> Lane | None:
    """The lane with room whose first agent has waited longest. A full lane holds up no other."""
    ready = (lane for lane in lanes if lane.queue and lane.running < lane.cap)
    return min(ready, key=lambda lane: next(iter(lane.queue)), default=None) if running < cap else None


class Scheduler:
    def __init__(self, cap: int, caps: Concurrency) -> None:
        self.running = 0
        self._cap = cap
        self._caps = caps
        self._lanes: dict[str, Lane] = {}
        self._tickets = count()

    def lane(self, model: str) -> Lane:
        name, cap = self._caps.lane_of(model, self._cap)
        if name not in self._lanes:
            self._lanes[name] = Lane(cap)
        return self._lanes[name]

    def has_room(self) -> bool:
        return self.running < self._cap

    async def acquire(self, lane: Lane) -> None:
        ticket = next(self._tickets)
        granted = asyncio.get_running_loop().create_future()
        lane.queue[ticket] = granted
        self._grant()
        try:
            await granted
        except asyncio.CancelledError:
            if granted.cancelled():
                lane.queue.pop(ticket, None)
            else:
                self.release(lane)
            raise

    def release(self, lane: Lane) -> None:
        lane.running -= 1
        self.running -= 1
        self._grant()

    def _grant(self) -> None:
        while lane := next_lane(self._lanes.values(), self.running, self._cap):
            _, granted = lane.queue.popitem(last=False)
            if not granted.cancelled():
                lane.running += 1
                self.running += 1
                granted.set_result(None)
