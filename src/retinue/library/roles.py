"""Pieces for programs that orchestrate roles in their own way."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from retinue.engine import Engine
from retinue.errors import RetinueError, WorkspaceError
from retinue.library.handles import Batch, TaskHandle
from retinue.library.starting import Hosted, begin
from retinue.prepare.policies import role_terms
from retinue.prepare.preparer import Preparation
from retinue.runner.runner import Context, workplace
from retinue.runs import admission
from retinue.runs.run import Run
from retinue.specs.names import Names
from retinue.specs.runs import Draft, ProgramSpec, TaskSpec
from retinue.steps import uninterrupted
from retinue.types import Event, Isolated, Outcome, State, Task, TaskResult, Thinking
from retinue.workspace.git import has_commit

Code = Literal["prepare", "callback", "timeout", "turn_limit", "token_limit", "aborted"]
Callback = Callable[[Any], object]


class ChildError(RetinueError):
    """A child was stopped, or never started. `result` has its usage and its output so far."""

    def __init__(self, code: Code, message: str, result: TaskResult) -> None:
        super().__init__(message)
        self.code = code
        self.result = result


class Resolved(Struct, frozen=True):
    model: str
    thinking: Thinking | None
    tools: tuple[str, ...]
    system_prompt: str
    # Whatever was left out, such as a skill that is missing.
    notes: tuple[str, ...]


class Workspace(Struct):
    path: Path
    # Set when the block has ended.
    outcome: Isolated | None = None


class Roles:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def resolve(self, task: Task) -> Resolved:
        """How a task would be launched now. Nothing starts."""
        preparation = Preparation(self._engine, role_terms())
        agent_config = preparation.draft(task, "task-1").job.agent_config
        return Resolved(
            agent_config.models[0], agent_config.thinking, agent_config.tools, agent_config.system, preparation.notes
        )

    async def run(
        self,
        task: Task | Callable[[], Task | Awaitable[Task]],
        *,
        on_text: Callback | None = None,
        on_tokens: Callback | None = None,
        on_activity: Callback | None = None,
        idle_seconds: float | None = None,
        total_seconds: float | None = None,
    ) -> TaskResult:
        """Run one child. A function for `task` is called once the child has a slot, and the clocks start then too.

        A child that fails is a result. One that is stopped raises `ChildError`.
        """
        if (bounds := [0, *(each for each in (idle_seconds, total_seconds) if each is not None)]) != sorted({*bounds}):
            raise RetinueError("timeouts must be positive, and idle_seconds less than total_seconds")
        hosted = Hosted()

        async def prepare() -> Task:
            made = task if isinstance(task, Task) else await _settled(task())
            if not isinstance(made, Task) or made.resume_from or made.fork_from or made.session_id or made.attempts:
                raise RetinueError("it must be a Task for one new agent")
            hosted.output_types[child.id] = None if isinstance(made.schema, dict) else made.schema
            return made

        (root, _), (record, _) = begin(
            self._engine, self._draft("child", TaskSpec.to_come(self._cwd), prepare), detach=False
        )
        child, watch = TaskHandle(self._engine, record.id, hosted), _Watch(on_text, on_tokens, on_activity)
        try:
            await watch.follow(child, idle_seconds, total_seconds)
        except BaseException as error:
            result = await uninterrupted(child.cancel())
            if not isinstance(error, Exception):
                raise
            code: Code = "callback" if watch.in_callback else "timeout"
            raise ChildError(code, f"{code}: {error!r}", result) from error
        finally:
            await uninterrupted(Batch(self._engine, root.id).wait())
        return _checked(child.result(exact=True), watch.has_begun)

    @asynccontextmanager
    async def workspace(self, name: str = "workspace") -> AsyncIterator[Workspace]:
        """A checkout of HEAD, to pass as tasks' `cwd`. However the block ends, work in it is kept on a branch."""
        engine, project, config = self._engine, self._engine.paths.project, self._engine.config
        if not has_commit(project.root, engine.secrets.clean_env):
            raise WorkspaceError(f"a workspace needs a Git repository with a commit, and {project.root} is not one")
        job = replace(
            TaskSpec.to_come(self._cwd), root=str(project.root), workspace="isolated", from_head=True, keep=True
        )
        job = replace(job, checkout_config=config.workspace, verify_seconds=config.verify_seconds)
        [root] = admission.activate(engine, admission.admit(engine, self._draft(name, job, None), engine.owner.id))
        [holder], entered, left = root.children, asyncio.Event(), asyncio.Event()
        holder.cleanup.callback(entered.set)
        holder.start(lambda run: _hold(run, entered, left))
        root.start(lambda run: _outcome_of(holder))
        workspace = Workspace(Path())
        try:
            await entered.wait()
            if holder.state.settled or holder.scope is None:
                raise WorkspaceError(holder.reason or "it was stopped")
            workspace.path = Path(holder.scope.cwd)
            yield workspace
        finally:
            left.set()
            workspace.outcome = (await uninterrupted(Batch(engine, root.id).wait())).tasks[0].isolation

    @property
    def _cwd(self) -> str:
        return str(self._engine.paths.project.cwd)

    def _draft(self, name: str, job: TaskSpec, prepare: Callable[[], Awaitable[Task]] | None) -> Draft:
        child = Draft(kind="agent", name=Names().after(name), title=name, cwd=job.cwd, spec=job, prepare=prepare)
        return Draft(
            kind="batch", name="batch", title=name, cwd=job.cwd, spec=ProgramSpec(terms=role_terms()), children=(child,)
        )


class _Watch:
    def __init__(self, on_text: Callback | None, on_tokens: Callback | None, on_activity: Callback | None) -> None:
        self._on_text, self._on_tokens, self._on_activity = on_text, on_tokens, on_activity
        self.has_begun = self.in_callback = False

    async def follow(self, child: TaskHandle, idle_seconds: float | None, total_seconds: float | None) -> None:
        now = asyncio.get_running_loop().time
        async with asyncio.timeout(None) as total, asyncio.timeout(None) as idle, aclosing(child.events()) as events:
            async for event in events:
                if event.state is State.RUNNING and not self.has_begun:
                    self.has_begun = True
                    total.reschedule(total_seconds and now() + total_seconds)
                if self.has_begun:
                    idle.reschedule(idle_seconds and now() + idle_seconds)
                try:
                    await self._tell(event)
                except Exception:
                    self.in_callback = True
                    raise

    async def _tell(self, event: Event) -> None:
        if event.kind == "text" and self._on_text:
            await _settled(self._on_text(event.text))
        if event.kind == "turn" and self._on_tokens:
            await _settled(self._on_tokens(event.usage.tokens))
        if event.kind in ("tool", "result", "turn") and self._on_activity:
            await _settled(self._on_activity(event))


async def _settled(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _checked(result: TaskResult, has_begun: bool) -> TaskResult:
    reason = result.reason or ""
    if result.state in (State.CANCELLED, State.INTERRUPTED):
        raise ChildError("aborted", reason, result)
    if not has_begun:
        raise ChildError("prepare", reason, result)
    if result.state is State.PARTIAL:
        raise ChildError(
            "timeout" if "timeout_" in reason else "token_limit" if "tokens" in reason else "turn_limit", reason, result
        )
    return result


async def _hold(run: Run, entered: asyncio.Event, left: asyncio.Event) -> Outcome:
    place, outcome = workplace(run, Context([], asyncio.Event()), None), None
    try:
        run.enter(State.RUNNING)
        run.scope = await place.enter()
        try:
            entered.set()
            await left.wait()
        finally:
            await uninterrupted(place.exit())
        rejection = await place.deliver()
        return (outcome := Outcome(State.FAILED, rejection.reason) if rejection else Outcome(State.COMPLETED))
    finally:
        await place.leave(outcome, None)


async def _outcome_of(child: Run) -> Outcome:
    await child.wait()
    return Outcome(child.state, child.reason)
