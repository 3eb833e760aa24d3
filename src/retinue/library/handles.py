"""Handles on a batch and on one of its tasks. They work the same on a run that another process owns."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Collection, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args

from msgspec.structs import replace

from retinue.documents import checked
from retinue.engine import Engine
from retinue.errors import RetinueError, StoreError
from retinue.library.starting import Hosted, go_on
from retinue.records.results import run_result, task_result
from retinue.runs import control
from retinue.runs import events as following
from retinue.specs.options import Permissions
from retinue.specs.runs import Budget
from retinue.store.runs import Record
from retinue.tools import shapes
from retinue.tools.tool import from_function
from retinue.types import Event, EventKind, Receipt, RunResult, Say, State, Tail, TaskResult

if TYPE_CHECKING:
    from retinue.upkeep.proposals import Proposals

R = TypeVar("R")
_ALL_KINDS = get_args(EventKind)


class _Handle(ABC, Generic[R]):
    def __init__(self, engine: Engine, run_id: str, hosted: Hosted | None = None) -> None:
        self.id = run_id
        self._engine = engine
        self._hosted = hosted or Hosted()

    @abstractmethod
    def result(self, *, exact: bool = False) -> R:
        """How things stand now. Secrets are redacted unless `exact`."""

    @property
    def is_own(self) -> bool:
        """Whether this process is running it."""
        return self.id in self._engine.live

    def has_settled(self) -> bool:
        if run := self._engine.live.get(self.id):
            return run.state.settled
        if fault := self._engine.fault_of(self.id):
            raise fault
        return self._engine.store.runs.get(self.id).state.settled and not self._engine.is_being_salvaged(self.id)

    def is_asking(self) -> bool:
        return self._engine.store.mail.is_asking(self.id)

    def check_permissions(self, permissions: Permissions) -> None:
        control.check_permissions(self._engine, self._record(), permissions)

    async def wait(self, timeout: float | None = None) -> R:
        """The result once it has settled, or as it stands after `timeout`. The run is not disturbed either way."""
        if run := self._engine.live.get(self.id):
            with suppress(TimeoutError):
                await asyncio.wait_for(run.wait(), timeout)
            self.has_settled()
        else:
            await self._engine.changes.until(self.has_settled, timeout)
        return self.result()

    def events(self, kinds: Collection[EventKind] = _ALL_KINDS) -> AsyncGenerator[Event, None]:
        """The present state of each task, then what happens until the run settles."""
        if run := self._engine.live.get(self.id):
            return following.live_events(run, kinds)
        return following.stored_events(self._engine, self._record(), kinds, replay=False)

    def history(self, *, follow: bool = False) -> AsyncGenerator[Event, None]:
        """Every turn and call so far, and each task's state. With `follow`, it goes on until the run settles."""
        return following.stored_events(self._engine, self._record(), _ALL_KINDS, replay=True, follow=follow)

    async def tail(self, offset: int = 0, *, limit: int = 20_000, wait: float = 0) -> Tail:
        """What one task's agent has said, from `offset`. Waits up to `wait` seconds for there to be more."""
        return await following.tail(self._engine, self._engine.find_agent_run(self.id, live=True), offset, limit, wait)

    def export(self, *, exact: bool = False) -> bytes:
        """One task's transcript as JSONL, redacted unless `exact`."""
        from retinue.records.transcript_io import export

        record = self._engine.find_agent_run(self.id)
        transcript = self._engine.store.transcripts.through(record.agent or "", record.id)
        return b"".join(export(transcript, None if exact else self._engine.viewer()))

    async def report(self) -> str:
        """One self-contained HTML page, with secrets redacted."""
        from retinue.library.html_report import Report

        return await Report(self._engine, self._record()).page()

    async def steer(self, text: str, *, key: str | None = None, everyone: bool = False) -> Receipt:
        """Tell the task that is at work something before its next turn. Sending the same `key` again is safe."""
        return control.steer(self._engine, self._record(), text, key, everyone)

    async def answer(self, text: str, question_id: str | None = None) -> str:
        """Answer the task that has asked a question. Gives its id."""
        return control.answer(self._engine, self._record(), text, question_id)

    async def pause(self) -> None:
        """Let the turns that are under way finish, and start no more until `resume`."""
        record = self._record()
        if record.state.settled:
            raise RetinueError(f"{self.id} is already {record.state}, so there is nothing to pause")
        control.set_paused(self._engine, record, True)

    async def resume(
        self,
        *,
        tools: Sequence[Callable[..., Any]] = (),
        detach: bool = False,
        token_budget: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
    ) -> bool:
        """Release a pause, and then the answer is True; or go on with what is unfinished, from its last turn.

        `tools` are the Python functions that its tasks had, and the budgets replace the run's own.
        """
        engine, hosted = self._engine, self._hosted
        budget = checked(Budget(token_budget, max_tokens, max_cost))
        if not (record := self._record()).state.settled and budget != Budget():
            raise RetinueError(f"{self.id} is still at work; to change its budget, interrupt it and then resume it")
        if control.set_paused(engine, record, False):
            return True
        hosted.functions |= {tool.spec.name: tool for tool in map(from_function, tools)}
        await go_on(engine, record, hosted, detach, raised=budget)
        return False

    async def interrupt(self, timeout: float | None = None) -> R:
        """Stop for now. Returns once its processes have ended, or after `timeout`."""
        self.stop(State.INTERRUPTED)
        return await self.wait(timeout)

    async def cancel(self, timeout: float | None = None) -> R:
        """Stop for good. Returns once its processes have ended, or after `timeout`."""
        self.stop(State.CANCELLED)
        await self.wait(timeout)
        await self._give_up()
        return self.result()

    async def diff(self, *, exact: bool = True) -> bytes:
        """What its tasks changed, as a patch. One that is not `exact` is redacted, and may not apply."""
        patch = await (await self._proposals()).diff()
        return patch if exact else self._engine.viewer().patch(patch).encode()

    async def apply(self, *, say: Say | None = None) -> dict[str, str | None]:
        """Land its kept work, without `verify`. Gives, for each task, None or why it did not land.

        `say`, here and below, is called with each remark that the user should see.
        """
        return await (await self._proposals(say)).apply()

    async def undo(self, *, say: Say | None = None) -> list[str]:
        """Take its work out of the tree, and keep later edits. If it cannot do all of that, it raises and does none."""
        return await (await self._proposals(say)).undo()

    async def discard(self, *, say: Say | None = None) -> list[str]:
        """Delete its work that has not landed, and give those tasks. If it was interrupted, it is then cancelled."""
        discarded = await (await self._proposals(say)).discard()
        if self._record().state is State.INTERRUPTED:
            await self._give_up()
        return discarded

    def stop(self, state: State) -> None:
        """Ask it to stop as cancelled or interrupted, and do not wait."""
        try:
            control.request_stop(self._engine, self._record(), state)
        except StoreError:  # a full disk must not keep an owner from stopping
            if not self.is_own:
                raise
            self._engine.live[self.id].stop(state, f"{state} on request")

    async def _give_up(self) -> None:
        runs, record = self._engine.store.runs, self._record()
        control.give_up(self._engine, record)
        left = (runs.report(each.id).lease for each in runs.subtree(record) if each.agent and each.state.settled)
        if leases := list(filter(None, left)):
            from retinue.remote.executor import dismiss

            await dismiss(self._engine, leases)

    def _record(self) -> Record:
        return self._engine.find(self.id)

    async def _proposals(self, say: Say | None = None) -> "Proposals":
        from retinue.upkeep.proposals import Proposals

        await self._engine.salvaged()
        return Proposals(self._engine, self._record(), say)

    def _typed(self, task: TaskResult) -> TaskResult:
        if task.data is not None and (kind := self._hosted.output_types.get(task.run)):
            with suppress(ValueError):  # redaction, or a detached owner, may have left data that the type refuses
                return replace(task, data=shapes.build(kind, task.data))
        return task


class TaskHandle(_Handle[TaskResult]):
    def result(self, *, exact: bool = False) -> TaskResult:
        return self._typed(task_result(self._engine.store, self._record(), None if exact else self._engine.viewer()))


class Batch(_Handle[RunResult]):
    def __getitem__(self, task_id: str) -> TaskHandle:
        return TaskHandle(self._engine, self._engine.find(f"{self.id}/{task_id}").id, self._hosted)

    def peek(self) -> RunResult:
        """As `result`, for someone other than whoever is waiting for its notice."""
        return run_result(self._engine.store, self._record(), self._engine.viewer())

    def result(self, *, exact: bool = False) -> RunResult:
        """How things stand now. When its own host reads a result or a question, no notice is left to deliver."""
        engine, record = self._engine, self._record()
        if record.unread and record.host == engine.host.id:
            with suppress(StoreError):  # a result can be read from a store that cannot be written
                engine.store.runs.mark_read(record.id)
        result = run_result(engine.store, record, None if exact else engine.viewer())
        if record.host == engine.host.id and (
            asking := [task.question_id for task in result.tasks if task.question_id]
        ):
            with suppress(StoreError):
                engine.store.mail.mark_told(asking)
        return replace(result, tasks=[self._typed(task) for task in result.tasks])
