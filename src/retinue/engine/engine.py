"""One process's engine: what its runs share, and admitting them."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from retinue.agent.local import LocalExecutor
from retinue.agent.protocol import Executor
from retinue.config.places import Places
from retinue.config.settings import Config, Pin, load_config
from retinue.config.trust import Trust
from retinue.engine import owners
from retinue.engine.results import chosen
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
from retinue.texts import one_line
from retinue.tools.site import Secrets
from retinue.types import Json, State

T = TypeVar("T")


class Engine:
    """Its parts are made on first use, so that a broken configuration never stops anyone from reading a result."""

    def __init__(self, places: Places, env: Mapping[str, str], overrides: Json) -> None:
        self.places = places
        self.env = env
        self.live: dict[str, Run] = {}
        self._overrides = overrides
        self._closing = False
        self._threads = asyncio.Semaphore(min(os.cpu_count() or 1, 8))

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
        config = self.config
        return Models(
            config.providers, config.prices, config.retry, self.env, lambda m: self.scheduler.lane(m).requests
        )

    @cached_property
    def secrets(self) -> Secrets:
        try:
            return Secrets(self.env, key_names(self.config.providers))
        except RetinueError:  # recovery and clean-up must work with a broken configuration
            return Secrets(self.env, key_names({}))

    @cached_property
    def scheduler(self) -> Scheduler:
        return Scheduler(self.config.max_concurrent, self.config.concurrency)

    @cached_property
    def commands(self) -> asyncio.Semaphore:
        """Bounds `verify` and `setup`. If they took slots, finished work would wait behind the whole queue."""
        return asyncio.Semaphore(self.config.max_concurrent)

    @cached_property
    def executor(self) -> Executor:
        return LocalExecutor(self.models, self.secrets)

    @cached_property
    def owner(self) -> owners.Owner:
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

    def idle_pins(self, catalog: Catalog) -> list[str]:
        """Notes on `[agents.NAME]` tables that look like typos. One may well be meant for another project."""
        if not self.config.agents:
            return []
        from difflib import get_close_matches

        names = [profile.name for profile in catalog.all()]
        typos = (pin for pin in self.config.agents if pin not in names and get_close_matches(pin, names, 1, 0.8))
        return [f"[agents.{pin}] in config.toml has no effect: {unknown('agent', pin, names)}" for pin in typos]

    def roster(self) -> tuple[list[Profile], list[str]]:
        """The profiles that tasks can name, and what was skipped or left out."""
        catalog = self.catalog()
        found = [profile for profile in catalog.all() if self.config.agents.get(profile.name, Pin()).enabled]
        return found, list(
            dict.fromkeys(
                filter(None, [*self.idle_pins(catalog), *catalog.notes, *(profile.warning for profile in found)])
            )
        )

    def recover(self) -> None:
        """Put right whatever dead processes left."""
        owners.recover(self.places.state, self.store)
        for run_id, owner in self.store.chores.all():
            if not self.is_alive(owner) and self.store.chores.take_over(run_id, owner, self.owner.id):
                from retinue.engine.upkeep import salvage

                salvage(self, self.store.runs.get(run_id))
                self.store.chores.finish([run_id], self.owner.id)

    def is_alive(self, owner: str) -> bool:
        return bool(owner) and owners.is_alive(self.places.state, owner)

    @contextmanager
    def chores(self, run_ids: Sequence[str]) -> Iterator[None]:
        """If the block fails, or this process dies in it, the next process brings these runs' reports up to date."""
        self.store.chores.add(run_ids, self.owner.id)
        yield
        self.store.chores.finish(run_ids, self.owner.id)

    def foreign_claim(self, tree: str) -> str | None:
        """Who else may be writing to a working tree."""
        self.recover()
        return self._rival(tree)

    def _rival(self, tree: str) -> str | None:
        rival = self.store.claims.rival(tree, self.owner.id)
        return rival and f'run {rival} ("{one_line(self.store.runs.get(rival).title, 60)}")'

    def job_of(self, run_id: str) -> Job:
        return msgspec.json.decode(self.store.runs.spec(run_id), type=Job)

    async def blocking(self, work: Callable[..., T], *args: Any) -> T:
        """Do work on files or Git on a thread. It can be cancelled while it waits its turn, but not halfway."""
        async with self._threads:
            return await uninterrupted(asyncio.to_thread(work, *args))

    def find(self, reference: str) -> Record:
        """The run that `RUN` or `RUN/TASK` names. `RUN` may be the start of an id."""
        self.recover()
        run_id, *names = reference.strip().split("/")
        record = self.store.runs.find(run_id)
        for name in filter(None, names):
            tasks = {child.name: child for child in self.store.runs.children(record.id)}
            if name not in tasks:
                raise unknown("task", name, tasks)
            record = tasks[name]
        return record

    def find_agent_run(self, reference: str) -> Record:
        """As `find`, but a batch stands for its only task."""
        record = self.find(reference)
        while record.agent is None:
            if record.kind == "attempts":
                return chosen(self.store, record)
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
            for tree in {record.claim for record, _ in runs if record.claim}:
                if holder := self._rival(tree):
                    raise RetinueError(
                        f"{holder} is writing to {tree}; wait for it, cancel it, or use the isolated workspace"
                    )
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
        agent = profile = model = claim = None
        if isinstance(spec, Job):
            agent, profile, model = draft.agent or run_id, spec.profile, spec.launch.models[0]
            claim = spec.root if spec.claims else None
            self._check_priced(spec, parent)
        parent_id, root = (parent.id, parent.lineage[-1].id) if parent else (None, run_id)
        record = Record(
            *(run_id, parent_id, root, draft.kind, draft.name, draft.title, draft.cwd),
            *(agent, profile, model, self.owner.id, claim, claim and self.owner.id),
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
            self.live.pop(run.id, None)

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
        for part in "store", "owner":
            if part in made:
                made[part].close()
