"""Forgetting old runs, a whole tree at a time."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from retinue.errors import WorkspaceError
from retinue.store.runs import Record

if TYPE_CHECKING:
    from retinue.engine import Engine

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
            if await prune(self._engine, _CLOSING_SECONDS):
                await compact_snapshots(self._engine, older_than=self._engine.config.retention.recent_minutes * 60)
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
        roots = {record.id: engine.job_of(record.id).root for record in tree if record.agent and record.writes}
        if (agents := store.pruning.remove(root)) is None:  # it was resumed or undone a moment ago
            return False
    await engine.blocking(_remove_files, engine, tree, agents, roots)
    return True


def _remove_files(engine: "Engine", tree: list[Record], agents: list[str], roots: dict[str, str]) -> None:
    """`roots` are the working trees of the runs that could write."""
    from retinue.workspace import disk, pool
    from retinue.workspace.change_folder import recording_folder

    paths = engine.paths
    folders = [paths.run_folder(each) for each in (tree[0].id, *agents)]
    for run in tree:
        folders += paths.kept_folder(run.id), pool.scratch_dir(paths.state, run.id)
        folders.append(recording_folder(paths.state, run.id))
    for folder in folders:
        with suppress(OSError):
            disk.remove(folder)
    for root in set(roots.values()):
        from retinue.workspace.pruning import forget_runs

        run_ids = [run_id for run_id in roots if roots[run_id] == root]
        with suppress(WorkspaceError, OSError):  # the repository may be broken
            forget_runs(Path(root), engine.secrets.clean_env, paths.state, run_ids)


async def compact_snapshots(engine: "Engine", *, older_than: float) -> None:
    """Free what pruned runs had in each snapshot store that was last compacted at least this many seconds ago."""
    from retinue.workspace.pruning import compact_stores

    await engine.blocking(compact_stores, engine.secrets.clean_env, engine.paths.state, older_than)
