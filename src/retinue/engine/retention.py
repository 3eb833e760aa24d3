"""Forgetting old runs, a whole tree at a time."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from retinue.errors import WorkspaceError
from retinue.store.runs import Record

if TYPE_CHECKING:
    from retinue.engine.engine import Engine

_DAY = 86_400
_INTERVAL_SECONDS = 60
_CLOSING_SECONDS = 0.2


class Pruner:
    """Prunes in the background, as runs settle."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._task: asyncio.Task[None] | None = None
        self._due = 0.0

    def start_if_due(self) -> None:
        if time.monotonic() >= self._due and (self._task is None or self._task.done()):
            self._due = time.monotonic() + _INTERVAL_SECONDS
            self._task = asyncio.create_task(self._prune())

    async def finish(self) -> None:
        if self._task:
            await asyncio.wait([self._task])

    async def _prune(self) -> None:
        try:
            await prune(self._engine, _CLOSING_SECONDS)
        except Exception as error:  # housekeeping never fails the work
            self._engine.diagnostics.log("pruning failed", error=error)


async def prune(engine: "Engine", seconds: float | None = None) -> int:
    """Remove the trees that are past the limits, oldest first. Once the engine closes, it stops after `seconds`."""
    rules, now, started = engine.config.retention, time.time(), time.monotonic()
    pruned = after = 0
    while batch := engine.store.pruning.due(rules.runs, now - rules.days * _DAY, after):
        for after, root, owner, finished in batch:  # noqa: B007
            if seconds is not None and engine.closed and time.monotonic() - started > seconds:
                return pruned
            if now - finished > min(rules.recent_minutes * 60, rules.days * _DAY) or not engine.is_alive(owner):
                pruned += await _prune_tree(engine, root)
        await asyncio.sleep(0)
    return pruned


async def _prune_tree(engine: "Engine", root: str) -> bool:
    store = engine.store
    with store.transaction:
        tree = store.runs.tree(root)
        landed = [(r, engine.job_of(r.id).root) for r in tree if r.agent and store.runs.report(r.id).work]
        if (agents := store.pruning.remove(root)) is None:  # it was resumed or undone a moment ago
            return False
    await engine.blocking(_remove_files, engine, tree, agents, landed)
    return True


def _remove_files(engine: "Engine", tree: list[Record], agents: list[str], landed: list[tuple[Record, str]]) -> None:
    from retinue.workspace import disk, pool

    places = engine.places
    folders = [*map(places.run_folder, [tree[0].id, *agents]), *(places.kept_folder(run.id) for run in tree)]
    for folder in [*folders, *(pool.scratch_slot(places.state, run.id) for run in tree)]:
        with suppress(OSError):
            disk.remove(folder)
    for root in {root for _, root in landed}:
        from retinue.workspace.work import unpin_all

        with suppress(WorkspaceError, OSError):  # the repository may be gone
            unpin_all(Path(root), engine.secrets.clean_env, places.state, [r.id for r, at in landed if at == root])
