"""A live run: a node in the tree, with the one function that changes its state."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from retinue.errors import RetinueError, StoreError, innermost
from retinue.specs.runs import Budget, Draft, ProgramSpec, TaskSpec
from retinue.steps import uninterrupted
from retinue.store.runs import Record, Report
from retinue.texts import well_formed
from retinue.tools.scope import ToolScope
from retinue.types import Activity, Event, EventKind, Outcome, State, Usage

if TYPE_CHECKING:
    from retinue.engine import Engine
    from retinue.remote.files import RemoteFiles

T = TypeVar("T")
Body = Callable[["Run"], Awaitable[Outcome]]
Listener = Callable[[Event], None]
_SHUT_DOWN = Outcome(State.INTERRUPTED, "its event loop was shut down")


class Run:
    def __init__(self, engine: "Engine", record: Record, draft: Draft, parent: "Run | None", report: Report) -> None:
        self.engine = engine
        self.id = record.id
        self.name = record.name
        self.agent = record.agent
        self.holder = record.holder
        self.host = record.host
        self.member = record.member
        # Where its agent is at work.
        self.scope: ToolScope | None = None
        # Where its files are, if its agent is on a worker.
        self.home: RemoteFiles | None = None
        self.draft = draft
        self.parent = parent
        self.children: list[Run] = []
        # This run, then its ancestors.
        self.lineage: list[Run] = [self, *(parent.lineage if parent else ())]
        self.state = record.state
        self.reason = record.reason
        self.usage = record.usage
        # What is known to have been spent. It is less than the whole if a model has no price.
        self.known_cost = record.usage.cost or 0.0
        if record.usage.cost is None and parent is None:
            self.known_cost = engine.store.transcripts.known_cost(engine.store.runs.subtree(record))
        self.report = report
        # Set if the store refused to record how the run ended.
        self.fault: RetinueError | None = None
        self._shared: dict[str, Any] = {}
        # Closed when its agent stops, or its program ends.
        self.while_at_work = AsyncExitStack()
        # Closed as it settles.
        self.cleanup = ExitStack()
        self._listeners: dict[EventKind, list[Listener]] = parent._listeners if parent else {}
        self._settled = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._in_body = False
        self._stop: Outcome | None = None
        self._unpaused = asyncio.Event()
        self._unpaused.set()
        if record.state.settled:
            self._settled.set()

    @property
    def job(self) -> TaskSpec:
        assert isinstance(self.draft.spec, TaskSpec), f"{self.id} is not an agent's run"
        return self.draft.spec

    @property
    def program(self) -> ProgramSpec:
        assert isinstance(self.draft.spec, ProgramSpec), f"{self.id} is an agent's run"
        return self.draft.spec

    @property
    def root(self) -> "Run":
        return self.lineage[-1]

    @property
    def folder(self) -> Path:
        """The agent's own files, which its later runs can read too."""
        return self.engine.paths.run_folder(self.agent or self.id)

    @property
    def stopped_as(self) -> State | None:
        return self._stop.state if self._stop else None

    def sharing(self, name: str, make: Callable[[], T]) -> T:
        """Something that the runs below this one have in common, such as a snapshot. It is made on first use."""
        if name not in self._shared:
            self._shared[name] = make()
        value: T = self._shared[name]
        return value

    def once_for_all(self, name: str, make: Callable[[], T]) -> T:
        """Something that this run's whole tree has in common."""
        return self.root.sharing(name, make)

    def start(self, body: Body) -> None:
        """Run `body`, unless this run has already started or settled."""
        if self._task is None and not self.state.settled:
            self._task = asyncio.create_task(self._live(body), name=self.id)
            self._task.add_done_callback(self._settle_if_lost)

    async def wait(self) -> None:
        await self._settled.wait()

    def stop(self, state: State, reason: str) -> None:
        """Cancel or interrupt this run and all below it. They settle once they have cleaned up."""
        if self._stop or self.state.settled:
            return
        self._stop = Outcome(state, reason)
        for child in self.children:
            child.stop(state, reason)
        if self._task and self._in_body:
            self._task.cancel()

    @property
    def paused(self) -> bool:
        return not self._unpaused.is_set()

    def is_paused_now(self) -> bool:
        """This does not wait for the next poll, so nothing starts once a pause has been acknowledged."""
        self.engine.changes.catch_up()
        return self.paused

    def set_paused(self, paused: bool) -> None:
        if paused:
            self._unpaused.clear()
        else:
            self._unpaused.set()
        if not self.agent and self.state in (State.RUNNING, State.WAITING):  # a program has no turn to finish
            self.enter(*((State.WAITING, "paused") if paused else (State.RUNNING,)))

    async def unpaused(self) -> None:
        while self.paused:
            await self._unpaused.wait()

    def enter(self, state: State, reason: str | None = None) -> None:
        assert not self.state.settled, f"{self.id} has already settled"
        reason = reason and self.engine.redactor.text(well_formed(reason))
        if (state, reason) == (self.state, self.reason):
            return
        self._store_state(state, reason)
        self.state, self.reason = state, reason
        self.emit("state", reason or "")
        self.engine.changes.notify(self.parent.agent if self.parent else None)

    def _store_state(self, state: State, reason: str | None) -> None:
        with self.engine.store.transaction:
            self.engine.store.runs.set_state(self.id, state, reason)
            if state.settled:
                self.update()
            if state is State.CANCELLED and self.member and self.agent:
                for mailbox in self.engine.store.mail.bounce(self.agent, self.host):
                    self.engine.changes.notify(mailbox)

    def record_at_last(self) -> None:
        """Store how this tree ended, which the store refused at the time."""
        with self.engine.store.transaction:
            for run in self.walk():
                if not self.engine.store.runs.get(run.id).state.settled:
                    run._store_state(run.state, run.reason)

    def update(self, **changes: Any) -> None:
        self.report = replace(self.report, **changes)
        self.engine.store.runs.set_report(self.id, self.report)

    def add_files(self, paths: Iterable[str]) -> None:
        if (files := {*self.report.files, *map(well_formed, paths)}) != {*self.report.files}:
            self.update(files=tuple(sorted(files)))

    def fail_after_all(self, reason: str) -> None:
        """For a task that has completed, and whose work then turns out not to stand."""
        if self.state is State.COMPLETED:
            self.engine.store.runs.set_state(self.id, State.FAILED, reason)
            self.state, self.reason = State.FAILED, reason
            self.emit("state", reason)
        if self.parent and self.parent.draft.kind == "attempts":
            self.parent.fail_after_all(reason)

    def note(self, text: str) -> None:
        """Add something that whoever reads the result should know."""
        if self.state.settled:  # its work may have been applied or discarded since
            self.report = self.engine.store.runs.report(self.id)
        if (text := self.engine.redactor.text(well_formed(text))) not in self.report.notes:
            self.update(notes=(*self.report.notes, text))
            self.emit("note", text)

    def charge(self, usage: Usage, turns: int = 1) -> None:
        """An agent's usage includes that of the agents that it started, but its turns are its own."""
        counts = [(run.id, turns if run is self or not run.agent else 0) for run in self.lineage]
        self.engine.store.runs.charge(counts, usage)
        for run in self.lineage:
            run.usage += usage
            run.known_cost = round(run.known_cost + (usage.cost or 0), 12)

    def over_budget(self, test: Callable[[Budget, Usage], str | None]) -> str | None:
        for run in self.lineage:
            spec = run.draft.spec
            if isinstance(spec, ProgramSpec) and (reason := test(spec.budget, replace(run.usage, cost=run.known_cost))):
                return reason
        return None

    def emit(self, kind: EventKind, text: str, call: Activity | None = None) -> None:
        if self.engine.tracing and kind in ("request", "retry", "tool"):
            self.engine.tracing.hear(self, self.event(kind, text, call))
        for listener in self._listeners.get(kind, ()):
            listener(self.event(kind, text, call))

    def event(self, kind: EventKind, text: str, call: Activity | None = None) -> Event:
        task = self.lineage[-2].name if self.parent else None
        return Event(
            kind, self.id, task, self.state, self.usage, text, self.name if len(self.lineage) > 2 else None, call
        )

    @contextmanager
    def heard_by(self, listener: Listener, kinds: Collection[EventKind]) -> Iterator[None]:
        """Pass on the events of the whole tree. An event that nobody listens for costs nothing."""
        for kind in kinds:
            self._listeners.setdefault(kind, []).append(listener)
        try:
            yield
        finally:
            for kind in kinds:
                self._listeners[kind].remove(listener)

    def walk(self) -> Iterator["Run"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def live_children(self) -> list["Run"]:
        return [child for child in self.children if not child.state.settled]

    @property
    def takes_children(self) -> bool:
        return self._in_body and self._stop is None

    async def end_children(self) -> None:
        if unsettled := self.live_children:
            await uninterrupted(self._end(unsettled))

    async def _live(self, body: Body) -> None:
        with self.engine.tracing.of(self) if self.engine.tracing else nullcontext():
            outcome = await self._outcome_of(body)
            try:
                await self.end_children()
                if self.parent is None:
                    await uninterrupted(self.while_at_work.aclose())
            finally:
                self._settle(outcome)

    async def _outcome_of(self, body: Body) -> Outcome:
        try:
            self._in_body = True
            return self._stop or await body(self)
        except asyncio.CancelledError:
            self._stop = self._stop or _SHUT_DOWN
            return self._stop
        except Exception as raised:
            error = innermost(raised)
            self.engine.diagnostics.log("failed", self.id, error)
            if isinstance(error, StoreError):
                return Outcome(State.INTERRUPTED, str(error))
            return Outcome(State.FAILED, str(error) if isinstance(error, RetinueError) else repr(error))
        finally:
            self._in_body = False

    async def _end(self, children: list["Run"]) -> None:
        stop = self._stop or Outcome(State.CANCELLED, "its parent ended")
        for child in children:
            child.stop(stop.state, stop.reason or "")
            child.start(_never)
        for child in children:
            await child.wait()

    def _settle_if_lost(self, _: object) -> None:
        """A loop that shuts down may end a task before its first step, and KeyboardInterrupt can end one anywhere."""
        if not self._settled.is_set():
            self._stop = self._stop or _SHUT_DOWN
            for child in self.children:
                child.stop(self._stop.state, self._stop.reason or "")
                if child._task is None:
                    child._settle_if_lost(None)
            self._settle(self._stop)

    def _settle(self, outcome: Outcome) -> None:
        if outcome.output or outcome.data is not None:
            self.report = replace(self.report, output=outcome.output, data=outcome.data)
        try:
            self.enter(outcome.state, outcome.reason)
        except RetinueError as error:
            self.root.fault = error
            self.state, self.reason = State.INTERRUPTED, str(error)
            self.emit("state", self.reason)
        finally:
            self._settled.set()
            self.cleanup.close()
            if self.parent is None:
                self.engine.forget(self)


async def _never(run: Run) -> Outcome:
    raise AssertionError("a stopped run has no body")
