"""The time that an agent has worked. It does not run while the agent waits for someone else."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

# The last turn starts when time is already up.
LAST_TURN_SECONDS = 60.0


class Clock:
    def __init__(self, limit: float | None) -> None:
        self._limit = limit
        self._deadline: asyncio.Timeout | None = None
        self.seconds = 0.0

    @asynccontextmanager
    async def running(self, *, last_turn: bool) -> AsyncIterator[None]:
        """Counts the time within, and raises `TimeoutError` when the limit is reached."""
        if self._limit is None:
            yield
            return
        now = asyncio.get_running_loop().time
        started = now()
        left = self._limit - self.seconds
        try:
            async with asyncio.timeout(max(left, LAST_TURN_SECONDS) if last_turn else left) as self._deadline:
                yield
        except TimeoutError:
            self.seconds = self._limit  # a timer may fire a moment early
            raise
        finally:
            self.seconds += now() - started

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """Stops the clock for a wait within `running`."""
        deadline = self._deadline
        if deadline is None or deadline.expired() or deadline.when() is None:
            yield
            return
        now = asyncio.get_running_loop().time
        stopped = now()
        due = deadline.when() or 0
        deadline.reschedule(None)
        try:
            yield
        finally:
            self.seconds -= now() - stopped
            deadline.reschedule(due + now() - stopped)
