"""`retinue.open()`, and the object that it gives."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, overload

from retinue.config.places import Places
from retinue.config.trust import Trust
from retinue.documents import read_text
from retinue.engine.engine import Engine
from retinue.engine.results import run_result
from retinue.engine.specs import Budget
from retinue.errors import RetinueError
from retinue.library.handles import Batch
from retinue.processes.pipes import uninterrupted
from retinue.profiles.catalog import profile_files, skill_files
from retinue.profiles.profile import Profile
from retinue.programs import batch
from retinue.types import RunResult, Task, TaskResult, Where


@asynccontextmanager
async def open(
    cwd: str | os.PathLike[str] = ".", *, env: Mapping[str, str] | None = None, **settings: Any
) -> AsyncIterator["Retinue"]:
    """An engine for the project at `cwd`. What still runs when the block ends is interrupted.

    `env` stands in for `os.environ`. `settings` are keys of `config.toml`, and beat the file.
    """
    env = dict(os.environ if env is None else env)
    engine = Engine(Places.find(Path(cwd), env), env, {k: v for k, v in settings.items() if v is not None})
    try:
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
        started = await self.start(tasks, **options)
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
        workspace: Where | None = None,
        keep: bool = False,
        token_budget: int | None = None,
        max_tokens: int | None = None,
        max_cost: float | None = None,
    ) -> Batch:
        """Check a batch, and start it. If anything is wrong, this raises `RetinueError` and nothing starts."""
        tasks = [tasks] if isinstance(tasks, Task | str) else list(tasks)
        draft = batch.draft_batch(
            self.core, tasks, batch.Options(brief, workspace, keep), Budget(token_budget, max_tokens, max_cost)
        )
        run = self.core.admit(draft)
        run.start(batch.run_batch)
        return Batch(self.core, run.id)

    def get(self, run_id: str) -> Batch:
        """Any stored run, by its id or the start of it."""
        return Batch(self.core, self.core.find(run_id).id)

    def runs(self, limit: int = 20) -> list[RunResult]:
        """Root runs, newest first, without their tasks."""
        self.core.recover()
        return [run_result(self.core.store, record, with_tasks=False) for record in self.core.store.runs.roots(limit)]

    async def gc(self) -> tuple[int, list[str]]:
        """Remove checkouts whose work is safe under a ref. Gives how many went, and why each of the rest stays."""
        from retinue.engine.upkeep import clear_workspaces

        self.core.recover()
        return await clear_workspaces(self.core)

    def agents(self) -> list[Profile]:
        """The profiles that tasks can name."""
        return self.core.roster()[0]

    def trust(self, *, revoke: bool = False) -> list[Path]:
        """Approve the project's own config, profiles and skills as they are now. Returns their files.

        Profiles and skills count at once, and the config from the next `open`.
        """
        places, trust = self.core.places, Trust(self.core.places.state)
        paths = [*places.project_configs]
        paths += (path for folder in places.project_profiles for path in profile_files(folder))
        paths += (path for folder in places.project_skills for path in skill_files(folder))
        if revoke:
            trust.revoke(paths)
            return paths
        texts = {}
        for path in paths:
            with suppress(RetinueError):  # a file that cannot be read stays untrusted, and affects no other
                texts[path] = read_text(path)
        trust.approve(texts)
        return list(texts)
