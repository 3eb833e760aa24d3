"""One process's engine: what its runs share, and admitting them."""

import os
import time
from collections.abc import Iterator, Mapping
from functools import cached_property

from retinue.agent.local import LocalExecutor
from retinue.agent.protocol import Executor
from retinue.config.places import Places
from retinue.config.settings import Config, Pin, load_config
from retinue.config.trust import Trust
from retinue.engine import owners
from retinue.engine.run import Run
from retinue.engine.scheduler import Scheduler
from retinue.engine.specs import Draft, Job, Program
from retinue.errors import RetinueError, unknown
from retinue.models.client import Models
from retinue.models.providers import key_names
from retinue.processes.pipes import uninterrupted
from retinue.profiles.catalog import BUILT_IN, Catalog, Source
from retinue.profiles.profile import Profile
from retinue.store.runs import Record, Report
from retinue.store.store import Store
from retinue.tools.site import Secrets
from retinue.types import Json, State


class Engine:
    """Its parts are made on first use, so that a broken configuration never stops anyone from reading a result."""

    def __init__(self, places: Places, env: Mapping[str, str], overrides: Json) -> None:
        self.places = places
        self.env = env
        self.live: dict[str, Run] = {}
        self._overrides = overrides
        self._closing = False

    @cached_property
    def _loaded(self) -> tuple[Config, list[str]]:
        return load_config(self.places, self.env, self._overrides)

    @property
    def config(self) -> Config:
        return self._loaded[0]

    @property
    def config_notes(self) -> list[str]:
        return self._loaded[1]

    @cached_property
    def store(self) -> Store:
        return Store(self.places.state)

    @cached_property
    def models(self) -> Models:
        return Models(self.config.providers, self.config.prices, self.config.retry, self.env)

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets(self.env, key_names(self.config.providers))

    @cached_property
    def scheduler(self) -> Scheduler:
        return Scheduler(self.config.max_concurrent, self.config.concurrency)

    @cached_property
    def executor(self) -> Executor:
        return LocalExecutor(self.models, self.secrets)

    @cached_property
    def _owner(self) -> owners.Owner:
        return owners.Owner(self.store.path.parent)

    def catalog(self) -> Catalog:
        """Profiles and skills as they are on disk now."""
        places, trusted = self.places, Trust(self.places.state).read
        profiles = [*places.user_profiles, BUILT_IN, *map(places.configured, self.config.profile_dirs)]
        skills = [*places.user_skills, *map(places.configured, self.config.skill_dirs)]
        return Catalog(
            [*(Source(folder, trusted) for folder in places.project_profiles), *map(Source, profiles)],
            [*(Source(folder, trusted) for folder in places.project_skills), *map(Source, skills)],
        )

    def roster(self) -> tuple[list[Profile], list[str]]:
        """The profiles that tasks can name, and what was skipped or left out."""
        catalog = self.catalog()
        found = [profile for profile in catalog.all() if self.config.agents.get(profile.name, Pin()).enabled]
        return found, list(dict.fromkeys(filter(None, [*catalog.notes, *(profile.warning for profile in found)])))

    def recover(self) -> None:
        owners.recover(self.places.state, self.store)

    def find(self, reference: str) -> Record:
        """The run that `RUN` or `RUN/TASK` names. `RUN` may be the start of an id."""
        self.recover()
        run_id, _, task = reference.strip().partition("/")
        record = self.store.runs.find(run_id)
        if not task:
            return record
        tasks = {child.name: child for child in self.store.runs.children(record.id)}
        if task not in tasks:
            raise unknown("task", task, tasks)
        return tasks[task]

    def find_agent_run(self, reference: str) -> Record:
        """As `find`, but a batch stands for its only task."""
        record = self.find(reference)
        while record.agent is None:
            children = self.store.runs.children(record.id)
            if len(children) != 1:
                choices = ", ".join(f"{record.id}/{child.name}" for child in children[:20])
                raise RetinueError(f"{record.id} has {len(children)} tasks; name one of: {choices}")
            record = children[0]
        return record

    def admit(self, draft: Draft, parent: Run | None = None) -> Run:
        """Record a tree of runs as queued, whole or not at all."""
        if self._closing:
            raise RetinueError("this engine is closed; start work inside `async with retinue.open()`")
        self.recover()
        runs: list[tuple[Record, Run]] = list(self._made(draft, parent))
        with self.store.transaction:
            self._check_agents_free([run for _, run in runs])
            self.store.runs.add([record for record, _ in runs], [run.draft.spec for _, run in runs])
            for _, run in runs:
                if run.report.notes:
                    self.store.runs.set_report(run.id, run.report)
        for _, run in runs:
            self.live[run.id] = run
            if run.parent:
                run.parent.children.append(run)
        return runs[0][1]

    def _made(self, draft: Draft, parent: Run | None) -> Iterator[tuple[Record, Run]]:
        run_id, spec = f"r_{os.urandom(6).hex()}", draft.spec
        agent = profile = model = None
        if isinstance(spec, Job):
            agent, profile, model = draft.agent or run_id, spec.profile, spec.launch.models[0]
            self._check_priced(spec, parent)
        parent_id, root = (parent.id, parent.lineage[-1].id) if parent else (None, run_id)
        record = Record(
            *(run_id, parent_id, root, draft.kind, draft.name, draft.title, draft.cwd),
            *(agent, profile, model, self._owner.id),
            state=State.QUEUED,
            reason=None,
            created=time.time(),
        )
        run = Run(self, record, draft, parent, Report(notes=draft.notes))
        yield record, run
        for child in draft.children:
            yield from self._made(child, run)

    def _check_priced(self, job: Job, parent: Run | None) -> None:
        specs = (run.draft.spec for run in (parent.lineage if parent else ()))
        if any(isinstance(spec, Program) and spec.budget.max_cost for spec in specs):
            for model in job.launch.models:
                if not self.models.has_price(model):
                    raise RetinueError(f'a cost cap needs the price of {model}; set [prices."{model}"] in config.toml')

    def _check_agents_free(self, runs: list[Run]) -> None:
        taken: dict[str, str] = {}
        for run in runs:
            if agent := run.draft.agent:
                if holder := taken.get(agent) or next((r.id for r in self.store.runs.live_on(agent)), None):
                    raise RetinueError(f"{run.name} continues an agent that {holder} is using; wait for it, or fork")
                taken[agent] = run.name

    def forget(self, root: Run) -> None:
        for run in root.walk():
            del self.live[run.id]

    async def close(self) -> None:
        """Interrupt what still runs, and release everything."""
        self._closing = True
        await uninterrupted(self._close())

    async def _close(self) -> None:
        roots = [run for run in self.live.values() if run.parent is None]
        for root in roots:
            root.stop(State.INTERRUPTED, "its engine was closed")
        for root in roots:
            await root.wait()
        made = vars(self)
        if "models" in made:
            await self.models.close()
        for part in "store", "_owner":
            if part in made:
                made[part].close()
