"""Landing one isolated task's work in its turn: merged with the tree as it is, checked, and put in place."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from retinue.errors import WorkspaceError
from retinue.runner.audit import remember_landing
from retinue.runner.position import Position
from retinue.runner.workplaces.base import Rejection
from retinue.runner.workplaces.tree_access import TreeAccess
from retinue.runs.run import Run
from retinue.texts import listed
from retinue.types import State
from retinue.upkeep.proposal import outwait_operation
from retinue.work_types import StartingPoint
from retinue.workspace.repository import OperationUnderWay
from retinue.workspace.work import Isolation

T = TypeVar("T")
Verify = Callable[[StartingPoint], Awaitable[Rejection | None]]
_MOST_TRIALS = 10


class Lander:
    def __init__(
        self,
        run: Run,
        isolation: Isolation,
        position: Position,
        tree: TreeAccess,
        do: Callable[..., Awaitable[Any]],
        wait_seconds: float,
    ) -> None:
        """`do` takes a step on a thread. `wait_seconds` is how long to wait for the user's rebase or the like."""
        self._run = run
        self._isolation = isolation
        self._position = position
        self._tree = tree
        self._do = do
        self._wait_seconds = wait_seconds

    async def land(self, verify: Verify | None) -> Rejection | None:
        """Land the work if it passes. Raises `Conflict`, or `WorkspaceError` if it cannot land safely."""
        rejection = None
        async with self._position.turn_to_land(self._run):
            if verify:
                rejection = await self._land_verified(verify)
            else:
                await self._try_to_land(self._isolation.land)
        if self._isolation.as_landed:
            await self._announce()
        return rejection

    async def when_tree_is_free(self, step: Callable[[], T]) -> T:
        """Take a step that needs the user's tree, once no other run and no rebase or the like has it."""
        while True:
            try:
                async with self._tree.for_landing(self._run):
                    result: T = await self._do(step)
                    return result
            except OperationUnderWay:
                if not await self._outwait_operation():
                    raise

    async def _land_verified(self, verify: Verify) -> Rejection | None:
        isolation = self._isolation
        for round_number in range(_MOST_TRIALS):
            trial = await self.when_tree_is_free(isolation.trial)
            if rejection := await verify(trial.merge):
                return rejection
            # If the user edits during the check, it runs once more. After that, only an edit that collides counts.
            land = partial(isolation.land, trial, exactly=round_number == 0)
            if not isolation.work.proposal or await self._try_to_land(land):
                return None
        raise WorkspaceError("the files that it changes kept changing while it was verified")

    async def _try_to_land(self, land: Callable[[], bool]) -> bool:
        return await self._position.gate(partial(self.when_tree_is_free, land))

    async def _announce(self) -> None:
        isolation = self._isolation
        remember_landing(self._run, isolation.as_landed)
        if split := isolation.split_links:
            self._run.note(f"hard links were split: the other names of {listed(split)} keep the old content")
        await self._tree.tell_writers(self._run, list(isolation.as_landed))

    async def _outwait_operation(self) -> bool:
        """Wait, and return whether it ended in time. A run's tasks share one wait, so that they do not add up."""
        run = self._run
        deadlines = run.root.sharing("landing deadlines", dict[str, float])
        deadline = deadlines.setdefault(run.spec.root, time.monotonic() + self._wait_seconds)

        def announce(operation: str) -> None:
            run.enter(State.WAITING, f"your {operation} to end, for up to {self._wait_seconds:g} s")

        has_ended = await outwait_operation(self._isolation.repository.source, deadline, announce)
        if has_ended:
            deadlines.pop(run.spec.root, None)
        return has_ended
