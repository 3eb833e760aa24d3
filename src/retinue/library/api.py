"""`retinue.open()`, and the object that it gives."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import msgspec
from msgspec.structs import replace

from retinue.config.paths import Paths
from retinue.config.trust import Trust
from retinue.documents import checked, read_text
from retinue.engine import Engine
from retinue.errors import RetinueError, StoreError, unknown
from retinue.library.handles import Batch
from retinue.library.starting import Hosted, begin, go_on, go_on_unasked
from retinue.prepare.catalog import catalog_of, roster
from retinue.prepare.preparer import Preparation
from retinue.profiles.catalog import profile_files, skill_files
from retinue.profiles.profile import Profile
from retinue.programs import batch
from retinue.records.notices import take_notices
from retinue.records.results import run_result, task_result
from retinue.specs.options import TEAM, BatchOptions, Permissions
from retinue.specs.runs import Budget
from retinue.steps import in_steps, uninterrupted
from retinue.types import Cleanup, Hook, Notices, RunResult, State, Task, TaskResult, Totals, WorkspaceKind
from retinue.upkeep import retention

if TYPE_CHECKING:
    from retinue.library.roles import Roles
    from retinue.library.team import Main
    from retinue.specs.units import Unit


@asynccontextmanager
async def open(
    cwd: str | os.PathLike[str] = ".",
    *,
    env: Mapping[str, str] | None = None,
    host: str = "python",
    hooks: Sequence[Hook] = (),
    **settings: Any,
) -> AsyncIterator["Retinue"]:
    """An engine for the project at `cwd`. What still runs when the block ends is interrupted.

    `env` stands in for `os.environ`. `host` names whoever gets the notices of its runs. `hooks` see each
    tool call before it runs. `settings` are keys of `config.toml`, and beat the file.
    """
    env = dict(os.environ if env is None else env)
    engine = Engine(Paths.find(Path(cwd), env), env, {k: v for k, v in settings.items() if v is not None}, host)
    engine.hooks = tuple(hooks)
    try:
        if (engine.paths.state / "owners").exists():
            with suppress(StoreError):  # the first call that needs the store reports that
                await engine.salvaged()
        yield Retinue(engine)
    finally:
        await engine.close()


class Retinue:
    def __init__(self, engine: Engine) -> None:
        self.core = engine

    @overload
    async def run(self, tasks: Task, **options: Any) -> TaskResult: ...
    @overload
    async def run(self, tasks: Sequence[Task], **options: Any) -> RunResult: ...
    async def run(self, tasks: Task | Sequence[Task], **options: Any) -> TaskResult | RunResult:
        """`start`, then wait. If the caller is cancelled, the work is interrupted."""
        started = await self.start(tasks, questions=options.pop("questions", False), **options)
        try:
            result = await started.wait()
        except asyncio.CancelledError:
            await uninterrupted(started.interrupt())
            raise
        return result.tasks[0] if isinstance(tasks, Task) else result

    async def start(
        self,
        tasks: Task | Sequence[Task],
        *,
        brief: str | None = None,
        workspace: WorkspaceKind | None = None,
        keep: bool = False,
        token_budget: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        questions: bool = True,
        detach: bool = False,
        team: bool = False,
        terms: BatchOptions = BatchOptions(),
    ) -> Batch:
        """Check a batch, and start it. If anything is wrong, this raises `RetinueError` and nothing starts.

        With `questions`, its agents may ask, and then wait for `answer`. With `detach`, a process of its own runs it.
        With `team`, they may start others, send mail, and keep goals and todos.
        """
        core, tasks = self.core, [tasks] if isinstance(tasks, Task | str) else list(tasks)
        terms = replace(
            TEAM if team else terms,
            permissions=terms.permissions,
            brief=brief,
            workspace=workspace,
            keep=keep,
            questions=questions,
        )
        if any(getattr(task, "schema", None) is not None for task in tasks):
            await core.preload("jsonschema")
        *_, draft = await in_steps(batch.draft_batch(core, tasks, terms, Budget(token_budget, max_tokens, max_cost)))
        tree = begin(core, draft, detach)
        return Batch(core, tree[0][0].id, Hosted.of(tree))

    async def workflow(
        self,
        script: str | os.PathLike[str] | None = None,
        *,
        source: str | None = None,
        args: Any = None,
        resume: str | None = None,
        replay_failures: bool = False,
        max_tokens: int | None = None,
        max_cost: float | None = None,
        detach: bool = False,
        terms: BatchOptions = BatchOptions(),
    ) -> Batch:
        """Start a JavaScript workflow, from a file, a saved name or its `source`.

        With `resume`, that run goes on with this script, and calls that have not changed are replayed.
        """
        from retinue.programs.workflow import drafting

        core, budget = self.core, checked(Budget(None, max_tokens, max_cost))
        order = await drafting.read_options(core, script, source, args, replay_failures, terms, resume)
        if resume is None:
            return Batch(core, begin(core, drafting.draft_workflow(core, order, terms, budget), detach)[0][0].id)
        earlier = core.find(resume)
        await go_on(core, earlier, Hosted(), detach, raised=budget, revise=partial(drafting.revised, order, terms))
        return Batch(core, earlier.id)

    async def flow(
        self,
        units: Sequence["Unit"],
        *,
        detach: bool = False,
        permissions: Permissions = Permissions(),
        ignoring: Sequence[Path] = (),
    ) -> Batch:
        """Implement units in parallel, then validate, review and fast-forward each in order.

        The tree must be clean, apart from `ignoring`.
        """
        from retinue.programs.flow.drafting import draft_flow

        draft = await draft_flow(self.core, units, permissions, ignoring)
        return Batch(self.core, begin(self.core, draft, detach)[0][0].id)

    async def continue_flow(
        self, guidance: str, *, run: str | None = None, model_class: str | None = None, detach: bool = False
    ) -> Batch:
        """Give the blocked unit of a flow its one repair. By default that is this host's blocked flow."""
        from retinue.programs.flow.continuing import Continuation

        repair = Continuation(self.core, run, guidance, model_class)
        await go_on(self.core, repair.flow, Hosted(), detach, revise=repair.revise, wanted=repair.wants)
        return Batch(self.core, repair.flow.id)

    @cached_property
    def roles(self) -> "Roles":
        """Pieces for building your own orchestration."""
        from retinue.library.roles import Roles

        return Roles(self.core)

    @cached_property
    def team(self) -> "Main":
        """This host's jobs, mail, goal and todo graph."""
        from retinue.library.team import Main

        return Main(self.core)

    def workflows(self) -> dict[str, Path]:
        """The saved workflows, by name."""
        from retinue.programs.workflow.saved import saved_workflows

        return saved_workflows(self.core.paths)

    async def wait_any(
        self, runs: Sequence[Batch | str], timeout: float | None = None, *, or_question: bool = False
    ) -> RunResult | None:
        """The result of the first of these to settle, or None if none has within `timeout`. None is disturbed."""
        batches = [self.get(run) if isinstance(run, str) else run for run in runs]
        if not batches:
            raise RetinueError("there is no run to wait for; give at least one")

        def ready() -> Batch | None:
            return next((each for each in batches if each.has_settled() or (or_question and each.is_asking())), None)

        first = await self.core.changes.until(ready, timeout)
        return first.result() if first else None

    async def notices(self, timeout: float | None = 0, *, most: int | None = None) -> Notices:
        """What this host has not been told, once. With a `timeout`, or None for no limit, it waits for something."""
        return await take_notices(self.core, timeout, most)

    @asynccontextmanager
    async def as_when_started(self, run: Batch, max_concurrent: int | None = None) -> AsyncIterator["Retinue"]:
        """An engine with the project and the concurrency that a run was started with, for resuming it."""
        core = self.core
        root = core.store.runs.get(core.find(run.id).root)
        asked = core.program_of(root.id).max_concurrent
        cwd = root.cwd if os.path.isdir(root.cwd) else core.paths.project.cwd
        settings: dict[str, Any] = core.overrides | {"max_concurrent": max_concurrent or asked}
        async with open(cwd, env=core.env, host=core.host_name, **settings) as engine:
            engine.core.has_person = core.has_person
            yield engine

    async def resume_interrupted(self, permissions: Permissions = Permissions()) -> None:
        """Go on with this host's runs that were interrupted, apart from what the user stopped or paused.

        Those that cannot go on are left.
        """
        for run in reversed(self.runs(own=True)):
            if run.state is State.INTERRUPTED:
                with suppress(RetinueError):
                    self.get(run.id).check_permissions(permissions)
                    await go_on_unasked(self.core, run.id, detach=False, wanted=lambda record: True)

    def get(self, run_id: str) -> Batch:
        """Any stored run, by its id or the start of it."""
        return Batch(self.core, self.core.find(run_id).id)

    def runs(self, limit: int = 100, *, own: bool = False) -> list[RunResult]:
        """Root runs, newest first, without their tasks. With `own`, only this host's."""
        core = self.core
        core.recover()
        roots = core.store.runs.roots(limit, core.host.id if own else None)
        return [run_result(core.store, record, None, with_tasks=False) for record in roots]

    def sessions(self) -> dict[str, TaskResult]:
        """This host's named conversations, each with its latest task."""
        core = self.core
        core.recover()
        return {
            record.session or "": task_result(core.store, record, core.viewer())
            for record in core.store.runs.sessions(core.host.id)
        }

    async def close_session(self, name: str) -> None:
        """Cancel a session's task if it has one, and free the name. Its runs can still be read."""
        if (latest := self.core.store.runs.latest_in(self.core.host.id, name)) is None:
            raise unknown("session", name, self.sessions())
        await self.get(latest).cancel()
        self.core.store.runs.close_session(self.core.host.id, name)

    def stats(self, by: Literal["model", "profile", "day"] = "model") -> list[Totals]:
        """Cost, time and failures of every task that was ever run here, pruned ones included."""
        self.core.recover()
        return self.core.store.telemetry.totals(by)

    async def gc(self) -> Cleanup:
        """Remove checkouts whose work is safe under a ref, and runs that are past `[retention]`."""
        from retinue.upkeep.cleanup import clear_workspaces, move_refs_to_stores

        await self.core.salvaged()
        await move_refs_to_stores(self.core)
        workspaces, left = await clear_workspaces(self.core)
        runs = await retention.prune(self.core)
        await retention.compact_snapshots(self.core, older_than=0)
        return Cleanup(workspaces, runs, left)

    def agents(self) -> list[Profile]:
        """The profiles that tasks can name."""
        return roster(self.core)[0]

    def describe(self, agent: str) -> dict[str, Any]:
        """What a profile resolves to here, and what of it is ignored."""
        profile = catalog_of(self.core).get(agent)
        facts: dict[str, Any] = {"name": profile.name, "description": profile.description, "source": profile.source}
        facts |= {
            "tools": [*profile.tools, *profile.team, *profile.mcp],
            "ceiling": profile.ceiling,
            "sandbox": profile.sandbox,
        }
        facts |= {"command": " ".join(profile.command), "ignored": [*profile.ignored, *profile.unknown_tools]}
        try:
            job = (preparation := Preparation(self.core, BatchOptions())).draft(Task("-", agent=agent), agent).job
        except RetinueError as error:
            return facts | {"model": next(iter(profile.models), None), "notes": [f"it cannot run yet: {error}"]}
        limits = [f"{name} = {value:g}" for name, value in msgspec.to_builtins(job.agent_config.limits).items()]
        facts |= {"model": job.agent_config.models[0], "thinking": job.agent_config.thinking, "limits": limits}
        return facts | {"workspace": job.workspace, "verify": job.verify, "notes": list(preparation.notes)}

    def trust(self, *, revoke: bool = False) -> list[Path]:
        """Approve the project's own config, profiles and skills as they are now. Returns their files.

        Profiles and skills count at once, and the config from the next `open`.
        """
        paths, trust = self.core.paths, Trust(self.core.paths.state)
        files = [*paths.project_configs]
        files += (path for folder in paths.project_profiles for path in profile_files(folder))
        files += (path for folder in paths.project_skills for path in skill_files(folder))
        files += (path for folder in paths.project_workflows for path in sorted(folder.glob("*.js")))
        if revoke:
            trust.revoke(files)
            return files
        texts = {}
        for path in files:
            with suppress(RetinueError):  # a file that cannot be read stays untrusted, and affects no other
                texts[path] = read_text(path)
        trust.approve(texts)
        return list(texts)
