"""Handles on a batch and on one of its tasks."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Collection
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args

from msgspec.structs import replace

from retinue.engine.engine import Engine
from retinue.engine.results import run_result, task_result
from retinue.errors import RetinueError
from retinue.tools import shapes
from retinue.types import Event, EventKind, RunResult, State, TaskResult

if TYPE_CHECKING:
    from retinue.engine.proposals import Proposals

R = TypeVar("R")


class _Handle(ABC, Generic[R]):
    def __init__(self, engine: Engine, run_id: str, output_types: dict[str, Any] | None = None) -> None:
        self.id = run_id
        self._engine = engine
        self._live = engine.live.get(run_id)
        live = self._live.walk() if self._live else ()
        self._output_types = output_types or {run.id: run.draft.output_type for run in live if run.draft.output_type}

    @abstractmethod
    def result(self) -> R:
        """How things stand now."""

    async def wait(self) -> R:
        """The result, once it has settled. Cancelling this wait leaves the run alone."""
        if self._live:
            await self._live.wait()
            if fault := self._live.lineage[-1].fault:
                raise fault
        return self.result()

    async def cancel(self) -> R:
        """Stop for good. Returns once its processes have ended."""
        return await self._stop(State.CANCELLED, "cancelled on request")

    async def interrupt(self) -> R:
        """Stop for now."""
        return await self._stop(State.INTERRUPTED, "interrupted on request")

    async def events(self, kinds: Collection[EventKind] = get_args(EventKind)) -> AsyncGenerator[Event, None]:
        """The present state of each task, then what happens until the run settles."""
        if not (run := self._live):
            return
        queue: asyncio.Queue[Event] = asyncio.Queue()
        for each in [*run.children, run]:
            queue.put_nowait(each.event("state", each.reason or ""))
        with run.heard_by(queue.put_nowait, {"state", *kinds}):
            while True:
                event = await queue.get()
                if event.kind in kinds and (run.parent is None or event.task == run.name):
                    yield event
                if event.run == self.id and event.state.settled:
                    return

    async def diff(self) -> bytes:
        """What its isolated tasks changed, as a patch."""
        return await self._proposals().diff()

    async def apply(self) -> dict[str, str | None]:
        """Land its kept work, without `verify`. Gives, for each task, None or why it did not land."""
        return await self._proposals().apply()

    async def undo(self) -> list[str]:
        """Take its landed work back out, and keep later edits. If it cannot do all of that, it raises and does none."""
        return await self._proposals().undo()

    async def discard(self) -> list[str]:
        """Delete its work that has not landed."""
        return await self._proposals().discard()

    def _proposals(self) -> "Proposals":
        from retinue.engine.proposals import Proposals

        return Proposals(self._engine, self._engine.find(self.id))

    async def _stop(self, state: State, reason: str) -> R:
        if self._live:
            self._live.stop(state, reason)
        elif not self._engine.find(self.id).state.settled:
            raise RetinueError(f"{self.id} belongs to another process; stop it there")
        return await self.wait()

    def _typed(self, task: TaskResult) -> TaskResult:
        kind = self._output_types.get(task.run)
        return task if kind is None or task.data is None else replace(task, data=shapes.build(kind, task.data))


class TaskHandle(_Handle[TaskResult]):
    def result(self) -> TaskResult:
        return self._typed(task_result(self._engine.store, self._engine.find(self.id)))


class Batch(_Handle[RunResult]):
    def __getitem__(self, task_id: str) -> TaskHandle:
        return TaskHandle(self._engine, self._engine.find(f"{self.id}/{task_id}").id, self._output_types)

    def result(self) -> RunResult:
        result = run_result(self._engine.store, self._engine.find(self.id))
        return replace(result, tasks=[self._typed(task) for task in result.tasks])
