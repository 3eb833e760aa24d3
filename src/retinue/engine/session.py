"""The engine's side of an agent at work: its slot, and the link that records what it does."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from retinue.agent.history import closings
from retinue.agent.protocol import Directive
from retinue.engine.run import Run
from retinue.engine.specs import Budget
from retinue.engine.workplace import Workplace
from retinue.messages import Message, Reply, Summary, ToolCall, ToolResult, UserMessage
from retinue.store.runs import encoded
from retinue.tools import structured
from retinue.tools.site import Site
from retinue.types import EventKind, Outcome, State


class Session:
    def __init__(self, run: Run, place: Workplace) -> None:
        assert run.agent
        self.run = run
        self.job = run.job
        self._place = place
        self._root = self.job.root
        self._agent = run.agent
        self._engine = run.engine
        self._store = run.engine.store
        self._model = self.job.launch.models[0]
        self._lane = run.engine.scheduler.lane(self._model)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        await self._engine.scheduler.acquire(self._lane)
        try:
            yield
        finally:
            self._engine.scheduler.release(self._lane)

    @property
    def has_begun(self) -> bool:
        return self._store.transcripts.has_begun(self._agent, self.run.id)

    async def converse(self, site: Site, opening: UserMessage | None) -> Outcome:
        """Let the agent work until its task ends. Call this while holding the slot."""
        self.run.enter(State.RUNNING)
        self._root = site.root
        transcript = self._store.transcripts.of_agent(self._agent)
        additions: list[Message] = [*closings(transcript), *([opening] if opening else [])]
        for message in additions:
            await self.record(message)
            transcript.append(message)
        return await self._engine.executor(self.job.launch, site, transcript, self)

    def emit(self, kind: EventKind, text: str) -> None:
        if kind == "note":
            self.run.note(text)
        else:
            self.run.emit(kind, text)

    async def record(self, message: Message) -> None:
        # Encoded here, so that a message that cannot be stored fails its own task and not the whole group.
        await self._store.commit(partial(self._write, message, encoded(message)))
        if isinstance(message, Reply):
            self.run.emit("turn", message.text)
            if "bash" in self.job.launch.tools and any(call.name == "bash" for call in message.calls):
                await self._place.before_shell()

    def _write(self, message: Message, body: str) -> None:
        run = self.run
        self._store.transcripts.append(self._agent, run.id, body)
        match message:
            case Summary():
                run.charge(message.usage, turns=0)
            case Reply():
                run.charge(message.usage)
                if message.text.strip():  # what a run that is stopped has to show
                    run.report = replace(run.report, output=message.text)
                if message.model != self._model:
                    self._model = message.model
                    self._store.runs.set_model(run.id, message.model)
            case ToolResult(wrote=str(path)) if not Path(path).is_relative_to(run.folder):
                self._place.add_files([path.removeprefix(f"{self._root}/")])

    async def checkpoint(self) -> Directive:
        return Directive(stop=self.run.over_budget(Budget.stops_running))

    async def call(self, call: ToolCall) -> ToolResult:
        if call.name == structured.NAME and self.job.schema is not None:
            return await structured.output_tool(self.job.schema, self.run.draft.output_type).run(call.arguments)
        return await self.run.draft.functions[call.name].run(call.arguments)
