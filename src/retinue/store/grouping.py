"""Group commit: the writes that agents make in one pass of the event loop share a transaction."""

import asyncio
from collections.abc import Callable

from retinue.store.database import Database


class Grouping:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._pending: list[tuple[Callable[[], None], asyncio.Future[None]]] = []

    async def commit(self, write: Callable[[], None]) -> None:
        """Run `write`, and return once it is durable. It runs even if the caller is cancelled, before they notice."""
        loop = asyncio.get_running_loop()
        if not self._pending:
            loop.call_soon(self._flush)
        done = loop.create_future()
        self._pending.append((write, done))
        await done

    def _flush(self) -> None:
        group = self._pending
        self._pending = []
        fault = None
        try:
            with self._db:
                for write, _ in group:
                    write()
        except Exception as error:
            fault = error
        for _, done in group:
            if done.cancelled():
                continue
            if fault:
                done.set_exception(fault)
            else:
                done.set_result(None)
