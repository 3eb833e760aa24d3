"""The engine's side of an agent at work: the link that records what it does."""

from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from retinue.agent.course import Course
from retinue.agent.history import closings
from retinue.agent.protocol import Directive, prompts
from retinue.engine.run import Run
from retinue.engine.slot import Slot
from retinue.engine.specs import Budget
from retinue.engine.workplace import Workplace
from retinue.messages import Message, Reply, Summary, ToolCall, ToolResult, UserMessage
from retinue.store.runs import encoded
from retinue.texts import one_line
from retinue.tools import structured
from retinue.tools.asking import asking_tool
from retinue.tools.site import Site
from retinue.types import EventKind, Outcome, State


class Session:
    def __init__(self, run: Run, place: Workplace, slot: Slot) -> None:
        assert run.agent
        self.run = run
        self.job = run.job
        self._place = place
        self._root = self.job.root
        self._agent = run.agent
        self._engine = run.engine
        self._store = run.engine.store
        self._model: str | None = None
        self._uncounted = False
        self._slot = slot

    @property
    def has_begun(self) -> bool:
        return self._store.transcripts.has_begun(self._agent, self.run.id)

    def conclusion(self) -> Outcome | None:
        """The answer, if the stored transcript already ends with one and no mail is waiting."""
        outcome = Course.of(self.job.launch, self._store.transcripts.of_agent(self._agent)).outcome()
        return outcome if outcome and outcome.state is State.COMPLETED and not self._mail(last=True) else None

    async def converse(self, site: Site, opening: UserMessage | None) -> Outcome:
        """Let the agent work until its task ends, from wherever its transcript stands. This needs the slot."""
        self.run.enter(State.RUNNING)
        self._root = site.root
        transcript = self._store.transcripts.of_agent(self._agent)
        for result in closings(transcript):
            # A question is the one call that is safe to make again. A follow-up does not wait for its answer.
            question = self._store.mail.question(self.run.id, self._key(result.call_id))
            if question and (question.answer or not opening):
                result = replace(await self._ask(result.call_id, question.text), call_id=result.call_id)
            elif question:
                self._store.mail.answer(self.run.id, result.text)
            await self.record(result)
            transcript.append(result)
        if self.run.report.renewed and Course.of(self.job.launch, transcript).is_spent:
            opening = opening or UserMessage(prompts("renewal"), "renewal")
        if opening or self.run.report.renewed:
            self.tell(opening, renewed=False)
            transcript += [opening] if opening else []
        while True:
            outcome = await self._engine.executor(self.job.launch, site, transcript, self)
            could_go_on = outcome.state is State.COMPLETED and not self.run.over_budget(Budget.stops_running)
            if not (could_go_on and self._mail(last=True)):
                return outcome
            transcript = self._store.transcripts.of_agent(self._agent)

    def tell(self, message: UserMessage | None, **changes: Any) -> None:
        """Give the agent something to do, and change its report in the same transaction."""
        with self._store.transaction:
            if message:
                self._engine.append(self._agent, self.run.id, encoded(message))
            self._store.runs.set_listening(self.run.id, True)
            if any(getattr(self.run.report, name) != value for name, value in changes.items()):
                self.run.update(**changes)

    def _mail(self, *, last: bool = False) -> tuple[UserMessage, ...]:
        """Move steers into the transcript. If the `last` look finds none, later ones are refused, and never lost."""
        store = self._store
        if not (last or store.mail.undelivered(self.run.id)):
            return ()
        with store.transaction:
            letters = store.mail.undelivered(self.run.id)
            messages = tuple(UserMessage(prompts("steer", text=letter.text), "mail") for letter in letters)
            for message in messages:
                self._engine.append(self._agent, self.run.id, encoded(message))
            store.mail.mark_delivered(letters)
            store.runs.set_listening(self.run.id, bool(letters) or not last)
        return messages

    def emit(self, kind: EventKind, text: str) -> None:
        if kind == "note":
            self.run.note(text)
        else:
            if kind == "retry":
                self._engine.diagnostics.log("retry", self.run.id)
            self.run.emit(kind, text)

    async def record(self, message: Message) -> None:
        # Encoded here, so that a message that cannot be stored fails its own task and not the whole group.
        await self._store.commit(partial(self._write, message, encoded(message)))
        if isinstance(message, Reply):
            self._uncounted = not message.usage.tokens
            self.run.emit("turn", message.text)
            self._engine.changes.notify()
            if "bash" in self.job.launch.tools and any(call.name == "bash" for call in message.calls):
                await self._place.before_shell()

    def _write(self, message: Message, body: str) -> None:
        run = self.run
        self._engine.append(self._agent, run.id, body)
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
        if self.run.is_paused_now():
            async with self._slot.waiting("paused"):
                await self.run.unpaused()
        if reason := self.run.over_budget(Budget.stops_running):
            return Directive(stop=reason)
        if self._uncounted and (budget := self.run.over_budget(Budget.is_hard)):
            return Directive(stop=f"{self._model} reports no usage, so {budget} cannot be kept to")
        return Directive(self._mail())

    async def call(self, call: ToolCall) -> ToolResult:
        if call.name in self.job.functions:
            return await self.run.draft.functions[call.name].run(call.arguments)
        if call.name == structured.NAME and self.job.schema is not None:
            return await structured.output_tool(self.job.schema, self.run.draft.output_type).run(call.arguments)
        return await self._ask(call.id, (await asking_tool().run(call.arguments)).text)

    async def _ask(self, call_id: str, question: str) -> ToolResult:
        mail, run, key = self._store.mail, self.run, self._key(call_id)
        question = self._engine.redactor.text(question)
        with self._store.transaction:
            mail.ask(run.root.id, run.id, key, question)
        async with self._slot.waiting(f"question: {one_line(question, 300)}"):
            answer = await self._engine.changes.until(lambda: mail.question(run.id, key, answered=True))
        assert answer and answer.answer
        return ToolResult(answer.answer)

    def _key(self, call_id: str) -> str:
        """Some servers use the same call ids in every turn."""
        return f"{self._store.transcripts.reply_count(self._agent)}:{call_id}"
