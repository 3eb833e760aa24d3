"""What a host has not been told: settled runs that it has not read, and open questions. It is told each once."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from retinue.records.reader import RunReader
from retinue.records.watcher import Watcher
from retinue.store.runs import Record
from retinue.store.store import Store
from retinue.types import Notices, RunResult

# Runs that settle within this long of each other are told of together.
COALESCING_SECONDS = 0.1


class NoticeQueue:
    def __init__(self, store: Store, reader: RunReader, watcher: Watcher, host: str) -> None:
        self._store = store
        self._reader = reader
        self._watcher = watcher
        self._host = host

    def has_any(self) -> bool:
        return bool(self._store.runs.unread(self._host) or self._store.mail.untold_questions(self._host))

    async def take(self, seconds: float | None, most: int | None) -> Notices:
        """Take up to `most`. Unless `seconds` is 0, first wait that long for there to be some."""
        if seconds == 0:
            return self._take_now(most)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while True:
                    await self._watcher.until(self.has_any)
                    # This also lets anyone who was waiting for one of those results read it first.
                    await asyncio.sleep(COALESCING_SECONDS)
                    if notices := self._take_now(most):
                        return notices
        return self._take_now(most)

    def _take_now(self, most: int | None) -> Notices:
        if not self.has_any():
            return Notices([], [])
        store = self._store
        with store.transaction:
            questions = store.mail.untold_questions(self._host)[:most]
            room = None if most is None else most - len(questions)
            settled = store.runs.unread(self._host)[:room]
            store.mail.mark_delivered(questions)
            for record in settled:
                store.runs.mark_read(record.id)
            asking = [self._reader.task_result(store.runs.get(question.run)) for question in questions]
            return Notices(list(filter(None, map(self._unread_part, settled))), asking)

    def _unread_part(self, root: Record) -> RunResult | None:
        """A run's result, without the jobs of a team that the host has read one by one."""
        runs = self._store.runs
        result = self._reader.run_result(root)
        jobs = [job for job in runs.children(root.id) if job.member] if root.kind == "batch" else []
        for job in jobs:
            runs.mark_read(job.id)
        known = {job.id for job in jobs if not job.unread}
        unread = [task for task in result.tasks if task.run not in known]
        return replace(result, tasks=unread) if unread or not known else None
