"""Forgetting old runs, a whole tree at a time."""

import asyncio
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from retinue.environment import Environment
from retinue.records.reader import RunReader
from retinue.store.store import Store
from retinue.upkeep.recovery import Recovery

if TYPE_CHECKING:
    from retinue.upkeep.cleanup import Cleaner

_DAY = 86_400
_INTERVAL_SECONDS = 60
# Once the engine closes, pruning that has taken this long stops.
_CLOSING_SECONDS = 0.2


class Pruner:
    def __init__(
        self,
        environment: Environment,
        store: Store,
        reader: RunReader,
        recovery: Recovery,
        cleaner: Callable[[], "Cleaner"],
    ) -> None:
        """`cleaner` is called only once there is something to remove."""
        self._environment = environment
        self._store = store
        self._reader = reader
        self._recovery = recovery
        self._cleaner = cleaner
        self._task: asyncio.Task[None] | None = None
        self._due = 0.0
        self._is_closing = False

    def start_if_due(self) -> None:
        """Prune in the background, unless that was done a moment ago."""
        if time.monotonic() >= self._due and (self._task is None or self._task.done()):
            self._due = time.monotonic() + _INTERVAL_SECONDS
            self._task = asyncio.create_task(self._prune_and_compact())

    async def finish(self) -> None:
        self._is_closing = True
        if self._task:
            await asyncio.wait([self._task])

    async def prune(self) -> int:
        """Remove the trees that are past the limits, oldest first. Gives how many went."""
        rules = self._environment.config.retention
        recent_seconds = min(rules.recent_minutes * 60, rules.days * _DAY)
        now = time.time()
        started = time.monotonic()
        pruned = 0
        after = 0
        while due := self._store.pruning.due(rules.runs, now - rules.days * _DAY, after):
            for position, root, owner, finished in due:
                if self._is_closing and time.monotonic() - started > _CLOSING_SECONDS:
                    return pruned
                if now - finished > recent_seconds or not self._recovery.is_alive(owner):
                    pruned += await self._prune_tree(root)
                after = position
            await asyncio.sleep(0)
        return pruned

    async def _prune_and_compact(self) -> None:
        try:
            if await self.prune():
                recent_seconds = self._environment.config.retention.recent_minutes * 60
                await self._cleaner().compact_snapshots(older_than=recent_seconds)
        except Exception as error:  # housekeeping never fails the work
            self._environment.diagnostics.log("pruning failed", error=error)

    async def _prune_tree(self, root: str) -> bool:
        with self._store.transaction:
            tree = self._store.runs.tree(root)
            writers = [record.id for record in tree if record.agent and record.writes]
            roots = {run_id: self._reader.task_spec(run_id).root for run_id in writers}
            agents = self._store.pruning.remove(root)
        if agents is None:  # it was resumed or undone a moment ago
            return False
        await self._environment.blocking(self._cleaner().remove_files_of, tree, agents, roots)
        return True
