"""A host is whoever starts runs and is told about them: a program or a conversation, in one project."""

import asyncio
import fcntl
import hashlib
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from msgspec.structs import replace

from retinue.records.results import run_result, task_result
from retinue.store.runs import Record
from retinue.types import Notices, RunResult

if TYPE_CHECKING:
    from retinue.engine import Engine

# Every `retinue` command in a project is the same person, so they need no lock to tell them apart.
COMMAND_LINE = "cli"
# Runs that settle within this long of each other are told of together.
COALESCING_SECONDS = 0.1


class Host:
    """The same name in the same project is the same host after a restart. A second one alive at once is another."""

    def __init__(self, state: Path, name: str, project: Path) -> None:
        self.id = f"{name} in {project}"
        self.suffix = f" in {project}"
        self._lock: BinaryIO | None = None
        if name == COMMAND_LINE:
            return
        (state / "hosts").mkdir(exist_ok=True)
        for number in count(2):
            self._lock = (state / "hosts" / hashlib.sha256(self.id.encode()).hexdigest()[:32]).open("wb")
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            except BlockingIOError:
                self._lock.close()
                self.id = f"{name} {number} in {project}"

    def close(self) -> None:
        if self._lock:
            self._lock.close()


async def take_notices(engine: "Engine", seconds: float | None, most: int | None) -> Notices:
    """All that the host has not been told: settled runs that it has not read, and open questions."""
    store, host = engine.store, engine.host.id
    engine.recover()
    try:
        async with asyncio.timeout(seconds or None):
            while seconds != 0:
                await engine.changes.until(lambda: store.runs.unread(host) or store.mail.untold_questions(host))
                # This also lets anyone who was waiting for one of those results read it first.
                await asyncio.sleep(COALESCING_SECONDS)
                if notices := _take(engine, most):
                    return notices
    except TimeoutError:
        pass
    return _take(engine, most)


def _take(engine: "Engine", most: int | None) -> Notices:
    store, host = engine.store, engine.host.id
    if not (store.runs.unread(host) or store.mail.untold_questions(host)):
        return Notices([], [])
    with store.transaction:
        questions = store.mail.untold_questions(host)[:most]
        settled = store.runs.unread(host)[: most and most - len(questions)]
        store.mail.mark_delivered(questions)
        for record in settled:
            store.runs.mark_read(record.id)
        viewer = engine.viewer()
        asking = [task_result(store, store.runs.get(question.run), viewer) for question in questions]
        return Notices([result for record in settled if (result := _unread_part(engine, record))], asking)


def _unread_part(engine: "Engine", root: Record) -> RunResult | None:
    """A host can read a team's jobs one by one, and is not told of those again."""
    runs, result = engine.store.runs, run_result(engine.store, root, engine.viewer())
    jobs = [job for job in runs.children(root.id) if job.member] if root.kind == "batch" else []
    for job in jobs:
        runs.mark_read(job.id)
    known = {job.id for job in jobs if not job.unread}
    unread = [task for task in result.tasks if task.run not in known]
    return replace(result, tasks=unread) if unread or not known else None
