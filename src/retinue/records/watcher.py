"""Learning that the store has changed, whether this process changed it or another did."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

from retinue.errors import StoreError

if TYPE_CHECKING:
    from retinue.engine import Engine

T = TypeVar("T")
POLL_SECONDS = 0.05
# A process that dies changes nothing in the store, so whoever waits also looks for dead owners this often.
_POLLS_BETWEEN_RECOVERIES = 10


class Watcher:
    """Polls only while this process owns a run or waits for something."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        # By mailbox, so that a message wakes only its reader. Those under None hear of everything.
        self._waiters: dict[str | None, set[asyncio.Event]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._version: int | None = None
        self._polls = 0

    def notify(self, mailbox: str | None = None) -> None:
        """SQLite does not count a connection's own writes, so whoever makes one that matters says so here."""
        for waiter in chain(self._waiters.get(None, ()), self._waiters.get(mailbox, ()) if mailbox else ()):
            waiter.set()

    async def until(self, condition: Callable[[], T], seconds: float | None = None, mailbox: str | None = None) -> T:
        """The condition's first true value, or its last once `seconds` have passed."""
        with self.subscription(mailbox) as changed, suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not (value := condition()):
                    await changed.wait()
                    changed.clear()
                return value
        return condition()

    @contextmanager
    def subscription(self, mailbox: str | None = None) -> Iterator[asyncio.Event]:
        self._waiters.setdefault(mailbox, set()).add(changed := asyncio.Event())
        self.keep_polling()
        try:
            yield changed
        finally:
            self._waiters[mailbox].remove(changed)
            if not self._waiters[mailbox]:
                del self._waiters[mailbox]

    def keep_polling(self) -> None:
        if self._timer is None and (self._waiters or self._engine.live):
            self._timer = asyncio.get_running_loop().call_later(POLL_SECONDS, self._poll)

    def catch_up(self) -> None:
        if (version := self._engine.store.version()) != self._version:
            self._engine.apply_requests()
            self._version = version
            for mailbox in self._waiters:
                self.notify(mailbox)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _poll(self) -> None:
        self._timer, self._polls = None, self._polls + 1
        self.keep_polling()
        try:
            if self._waiters and self._polls % _POLLS_BETWEEN_RECOVERIES == 0:
                self._engine.recover()
            self.catch_up()
        except StoreError:  # the next write meets the same fault, and reports it
            self.notify()
