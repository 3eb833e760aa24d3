"""Learning that the store has changed, whether this process changed it or another did."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import TypeVar

from retinue.errors import StoreError
from retinue.store.store import Store

T = TypeVar("T")
POLL_SECONDS = 0.05
_POLLS_IN_A_TICK = 10


class Watcher:
    """Polls the store, but only while someone waits or holds it to that with `keep_polling`."""

    def __init__(self, store: Store) -> None:
        # Called when another process has written.
        self.on_change: list[Callable[[], None]] = []
        # Called twice a second while someone waits, for what leaves no trace in the store, such as a process's death.
        self.on_tick: list[Callable[[], None]] = []
        self._store = store
        # By mailbox, so that a message wakes only its reader. Those under None hear of everything.
        self._waiters: dict[str | None, set[asyncio.Event]] = {}
        self._holds = 0
        self._timer: asyncio.TimerHandle | None = None
        self._version: int | None = None
        self._polls = 0

    def notify(self, mailbox: str | None = None) -> None:
        """Wake those who wait. SQLite does not count a connection's own writes, so whoever makes one calls this."""
        readers = self._waiters.get(mailbox, ()) if mailbox else ()
        for waiter in chain(self._waiters.get(None, ()), readers):
            waiter.set()

    async def until(self, condition: Callable[[], T], seconds: float | None = None, mailbox: str | None = None) -> T:
        """Wait for the condition's first true value. Once `seconds` have passed, give its last."""
        with self.subscription(mailbox) as changed, suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not (value := condition()):
                    await changed.wait()
                    changed.clear()
                return value
        return condition()

    @contextmanager
    def subscription(self, mailbox: str | None = None) -> Iterator[asyncio.Event]:
        """An event that is set at each change."""
        changed = asyncio.Event()
        self._waiters.setdefault(mailbox, set()).add(changed)
        self._schedule_poll()
        try:
            yield changed
        finally:
            self._waiters[mailbox].remove(changed)
            if not self._waiters[mailbox]:
                del self._waiters[mailbox]

    @contextmanager
    def keep_polling(self) -> Iterator[None]:
        self._holds += 1
        self._schedule_poll()
        try:
            yield
        finally:
            self._holds -= 1

    def catch_up(self) -> None:
        """Take in what other processes have written, without waiting for the next poll."""
        version = self._store.version()
        if version == self._version:
            return
        for callback in self.on_change:
            callback()
        self._version = version
        for mailbox in self._waiters:
            self.notify(mailbox)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _schedule_poll(self) -> None:
        if self._timer is None and (self._waiters or self._holds):
            self._timer = asyncio.get_running_loop().call_later(POLL_SECONDS, self._poll)

    def _poll(self) -> None:
        self._timer = None
        self._polls += 1
        self._schedule_poll()
        try:
            if self._waiters and self._polls % _POLLS_IN_A_TICK == 0:
                for callback in self.on_tick:
                    callback()
            self.catch_up()
        except StoreError:  # the next write meets the same fault, and reports it
            self.notify()
