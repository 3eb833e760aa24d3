"""The engine's side of an agent at work: the link that records what it does."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from retinue.agent.history import interrupted_results
from retinue.agent.progress import TaskProgress
from retinue.agent.protocol import Directive, Executor, Handover, prompts
from retinue.errors import WorkspaceError
from retinue.messages import Message, Reply, Summary, ToolCall, ToolResult, UserMessage
from retinue.runner.inbox import Inbox
from retinue.runner.workplaces.base import Workplace
from retinue.runs.run import Run
from retinue.runs.slot import Slot
from retinue.specs.runs import Budget
from retinue.store.mail import APPROVAL
from retinue.store.runs import encoded
from retinue.texts import one_line
from retinue.tools import structured
from retinue.tools.asking import asking_tool
from retinue.tools.scope import ToolScope
from retinue.tools.tool import Tool
from retinue.types import Activity, EventKind, Outcome, Refuse, State, ToolUse


class AgentLink:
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
        # Whether the last reply came without its usage, and without a price.
        self._uncounted = False
        self._unpriced = False
        self.slot = slot
        self.inbox = Inbox(run)
        # Runs the team's tools, if it has any.
        self.team: Callable[[ToolCall], Awaitable[ToolResult]] | None = None
        self._mcp_tools: dict[str, Tool] = {}
        self._one_question = asyncio.Lock()
        self._calls: dict[str, Activity] = {}

    @property
    def has_begun(self) -> bool:
        return self._store.transcripts.has_begun(self._agent, self.run.id)

    def conclusion(self) -> Outcome | None:
        """The answer, if the stored transcript already ends with one and no mail is waiting."""
        outcome = TaskProgress.of(self.job.agent_config, self._store.transcripts.of_agent(self._agent)).outcome()
        if outcome and outcome.state is State.COMPLETED and (outcome.final or not self.inbox.deliver(last=True)):
            return outcome
        return None

    async def converse(self, scope: ToolScope, opening: UserMessage | None) -> Outcome:
        """Let the agent work until its task ends, from wherever its transcript stands. This needs the slot."""
        self.run.enter(State.RUNNING)
        self._root = scope.root
        self._engine.secrets.learn_variables(self.job.env)
        for number, command in enumerate(self.job.proposed if opening else ()):
            if refusal := await self._objection(ToolCall(f"check-{number}", "bash", {"command": command})):
                return Outcome(State.FAILED, f"its check `{command}` was refused: {refusal}")
        executor = await self._executor()
        while True:
            try:
                return await self._go_on(executor, scope, opening)
            except Handover:
                opening, self.inbox = None, Inbox(self.run)  # mail that a lost call had read is unread again
                await self.slot.take()
                self.run.enter(State.RUNNING)

    async def _executor(self) -> Executor:
        if not self.job.queue:
            return await self._engine.executor_for(self.job)
        await self._engine.preload("retinue.remote.executor")
        from retinue.remote.executor import RemoteExecutor

        await (remote := RemoteExecutor(self.run)).collect(self)
        return remote

    async def _go_on(self, executor: Executor, scope: ToolScope, opening: UserMessage | None) -> Outcome:
        transcript = self._store.transcripts.of_agent(self._agent)
        for result in interrupted_results(transcript):
            # A question is the one call that is safe to make again. A follow-up does not wait for its answer.
            question = self._store.mail.question(self.run.id, self._key(result.call_id))
            if question and (question.answer or not opening):
                result = replace(await self._ask(result.call_id, question.text), call_id=result.call_id)
            elif question:
                self._store.mail.answer(self.run.id, result.text)
            await self.record(result)
            transcript.append(result)
        if self.run.report.renewed and TaskProgress.of(self.job.agent_config, transcript).is_spent:
            opening = opening or UserMessage(prompts("renewal"), "renewal")
        if opening or self.run.report.renewed:
            self.tell(opening, renewed=False)
            transcript += [opening] if opening else []
        self._store.mail.answer(self.run.id, "Its call was interrupted.")  # a hook's question does not outlast that
        agent_config = self.job.agent_config
        if self.job.mcp:
            await self._engine.preload("retinue.runner.mcp")
            self._mcp_tools = await self._engine.connections.tools_for(self.run, scope)
            agent_config = replace(
                agent_config, granted=(*agent_config.granted, *(tool.spec for tool in self._mcp_tools.values()))
            )
        if outcome := TaskProgress.of(agent_config, transcript).outcome():  # it ended just before a crash or a handover
            if not (mail := await self.await_mail(outcome)):
                return outcome
            transcript += mail
        return await executor(agent_config, scope, transcript, self)

    def tell(self, message: UserMessage | None, **changes: Any) -> None:
        """Give the agent something to do, and change its report in the same transaction."""
        with self._store.transaction:
            if message:
                self._engine.append(self._agent, self.run.id, encoded(message))
            self._store.runs.set_listening(self.run.id, True)
            if any(getattr(self.run.report, name) != value for name, value in changes.items()):
                self.run.update(**changes)

    def emit(self, kind: EventKind, text: str) -> None:
        if kind == "note":
            self.run.note(text)
        else:
            if kind == "retry":
                self._engine.diagnostics.log("retry", self.run.id)
            self.run.emit(kind, text)

    async def record(self, message: Message) -> None:
        if self._engine.tracing:
            self._engine.tracing.record(self.run, message)
        # Encoded here, so that a message that cannot be stored fails its own task and not the whole group.
        await self._store.commit(partial(self._write, message, encoded(message)))
        if isinstance(message, Reply):
            self._uncounted = not message.usage.tokens
            self._unpriced = message.usage.cost is None
            self.run.emit("turn", message.text)
            self._engine.changes.notify()
        elif isinstance(message, ToolResult) and (call := self._calls.pop(message.call_id, None)):
            await self._place.after_call(message)
            if message.note:
                self.run.note(message.note)
            self.run.emit("result", call.name, call)

    def _write(self, message: Message, body: str) -> None:
        run = self.run
        self._engine.append(self._agent, run.id, body)
        self.inbox.confirm()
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
                run.add_files([path.removeprefix(f"{self._root}/")])

    async def checkpoint(self) -> Directive:
        if self.run.is_paused_now():
            async with self.slot.waiting("paused"):
                await self.run.unpaused()
        if reason := self.run.over_budget(Budget.stops_running):
            return Directive(stop=reason)
        if self._uncounted and (budget := self.run.over_budget(Budget.is_hard)):
            return Directive(stop=f"{self._model} reports no usage, so {budget} cannot be kept to")
        if self._unpriced and self.run.root.program.budget.max_cost:
            return Directive(stop=f"{self._model} has no known price, so max_cost cannot be kept to")
        goal = self._store.plans.goal(self._agent) if self.run.member else None
        return Directive(self.inbox.deliver(), goal=goal.objective if goal and goal.state == "active" else None)

    async def permit(self, call: ToolCall) -> str | None:
        if refusal := await self._objection(call):
            return f"Refused: {refusal}"
        try:
            await self._place.before_call(call)
        except WorkspaceError as error:
            self.run.note(f"a call of {call.name} was refused, because {error}")
            return f"Refused, because {error}."
        path = call.arguments.get("path")
        self._calls[call.id] = activity = Activity(call.id, call.name, path if isinstance(path, str) else None)
        self.run.emit("tool", call.summary, activity)
        return None

    async def _objection(self, call: ToolCall) -> str | None:
        if not (self._engine.hooks or self._engine.config.hooks):
            return None
        from retinue.runner.hooks import objections

        run = self.run
        is_command = call.name == "process" and call.arguments.get("op") == "start"
        use = ToolUse(
            "bash" if is_command else call.name,
            call.arguments,
            run.id,
            run.name,
            self.job.profile,
            run.scope.cwd if run.scope else self.job.cwd,
        )
        async with aclosing(objections(self._engine, use)) as verdicts:
            async for verdict in verdicts:
                if isinstance(verdict, Refuse):
                    return verdict.reason
                if not (self._engine.has_person or run.root.program.terms.questions):
                    return f"it needs the user's approval, and nobody is there to give it ({verdict.question})"
                async with self._one_question:
                    question = prompts("approval", question=verdict.question, call=call.summary)
                    answer = (await self._ask(f"{call.id}:{APPROVAL}:{verdict.question}", question)).text
                if answer.strip(" .!\n").lower() not in ("yes", "y", "ok", "allow"):
                    return f"the user did not approve it: {answer}"
        return None

    async def await_mail(self, outcome: Outcome) -> tuple[UserMessage, ...]:
        """An agent outlasts its jobs. It hears their results together, unless mail wakes it first."""
        run, inbox = self.run, self.inbox
        listens = outcome.state is State.COMPLETED and not outcome.final and not run.over_budget(Budget.stops_running)
        if self.job.permissions and run.live_children:
            if not listens:
                self._store.runs.set_listening(run.id, False)
            async with self.slot.waiting("its jobs"):
                await self._engine.changes.until(
                    lambda: not run.live_children or (listens and inbox.letters()), mailbox=self._agent
                )
        return inbox.deliver(last=True) if listens else ()

    async def call(self, call: ToolCall) -> ToolResult:
        if call.name in self.job.functions:
            return await self.run.draft.functions[call.name].run(call.arguments)
        if call.name == structured.NAME and self.job.schema is not None:
            return await structured.output_tool(self.job.schema, self.run.draft.output_type).run(call.arguments)
        if tool := self._mcp_tools.get(call.name):
            return await tool.run(call.arguments)
        if self.team and call.name in self.job.team:
            return await self.team(call)
        return await self._ask(call.id, (await asking_tool().run(call.arguments)).text)

    async def _ask(self, call_id: str, question: str) -> ToolResult:
        mail, run, key = self._store.mail, self.run, self._key(call_id)
        question = self._engine.redactor.text(question)
        with self._store.transaction:
            mail.ask(self._store.runs.get(run.id), key, question)
        async with self.slot.waiting(f"question: {one_line(question, 300)}"):
            answer = await self._engine.changes.until(
                lambda: mail.question(run.id, key, answered=True), mailbox=self._agent
            )
        assert answer and answer.answer
        return ToolResult(answer.answer)

    def _key(self, call_id: str) -> str:
        """Some servers use the same call ids in every turn."""
        return f"{self._store.transcripts.reply_count(self._agent)}:{call_id}"
