"""One process's engine: what its runs share, and finding any run."""

import asyncio
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec.structs import replace

from retinue.agent.local import LocalExecutor
from retinue.agent.protocol import Executor
from retinue.config.paths import Paths
from retinue.config.settings import Config, load_config
from retinue.credential_stores import files_with_values
from retinue.diagnostics import Diagnostics
from retinue.errors import ConfigError, RetinueError, StoreError, unknown
from retinue.host_services import HostServices
from retinue.models.client import Models
from retinue.models.prices import Prices
from retinue.models.providers import key_names
from retinue.records.notices import Host
from retinue.records.results import chosen, current_children
from retinue.records.watcher import Watcher
from retinue.redaction import Redactor
from retinue.runs.run import Run
from retinue.runs.scheduler import Scheduler
from retinue.specs.runs import ProgramSpec, TaskSpec
from retinue.steps import Preloader, uninterrupted
from retinue.store.runs import Record
from retinue.store.store import Store
from retinue.texts import one_line, well_formed
from retinue.tools.secrets import Secrets, credential_files_in
from retinue.types import Hook, Json, State
from retinue.upkeep import owners, retention

if TYPE_CHECKING:
    from retinue.runner.mcp import Connections
    from retinue.runner.workplaces.shared import SharedWorkplace
    from retinue.runs.tracing import Tracing

T = TypeVar("T")


class Engine:
    """Its parts are made on first use, so that a broken configuration never stops anyone from reading a result."""

    def __init__(self, paths: Paths, env: Mapping[str, str], overrides: Json, host: str) -> None:
        self.paths = paths
        self.env = env
        self.live: dict[str, Run] = {}
        self.overrides = overrides
        self.changes = Watcher(self)
        self.diagnostics = Diagnostics(paths.state)
        self.preload = Preloader()
        self.closed = False
        self.host_name = host
        self.loan = HostServices()
        self.hooks: Sequence[Hook] = ()
        # Whether someone is watching who could answer a hook's question.
        self.has_person = False
        # The tasks whose changes to a shared tree are being recorded.
        self.shared_writers: list[SharedWorkplace] = []
        self.recording_turns = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._salvaging: asyncio.Task[None] | None = None
        self._paused: set[str] = set()
        self._pruner = retention.Pruner(self)
        self._background: list[asyncio.Task[None]] = []
        # Trees whose end the store refused to record.
        self._unrecorded: list[Run] = []
        self._threads = asyncio.Semaphore(min(os.cpu_count() or 1, 8))

    @cached_property
    def _loaded(self) -> tuple[Config, list[str]]:
        try:
            return load_config(self.paths, self.env, self.overrides)
        except RetinueError as error:
            raise ConfigError(str(error)) from None

    @property
    def config(self) -> Config:
        config, loan = self._loaded[0], self.loan
        if loan.model and not config.model:
            return replace(config, model=loan.model, thinking=config.thinking or loan.thinking)
        return config

    @property
    def config_notes(self) -> list[str]:
        return self._loaded[1]

    @cached_property
    def store(self) -> Store:
        return Store(self.paths.state)

    @cached_property
    def models(self) -> Models:
        config = self.config
        return Models(
            config.providers,
            Prices(config.prices, self.paths.state / "prices.json"),
            config.retry,
            self.env,
            lambda m: self.scheduler.lane(m).requests,
            self.loan.models,
        )

    @cached_property
    def secrets(self) -> Secrets:
        try:
            secrets = Secrets(self.env, [*key_names(self.config.providers), self.config.temporal.api_key_env])
        except RetinueError:  # recovery and clean-up must work with a broken configuration
            secrets = Secrets(self.env, key_names({}))
        nearby = [
            path for folder in (*self.paths.project.folders, self.paths.user) for path in credential_files_in(folder)
        ]
        secrets.learn_files([*nearby, *files_with_values(self.env)])
        return secrets

    @cached_property
    def scheduler(self) -> Scheduler:
        return Scheduler(self.config.max_concurrent, self.config.concurrency)

    @cached_property
    def commands(self) -> asyncio.Semaphore:
        """Bounds `verify` and `setup`. If they took slots, finished work would wait behind the whole queue."""
        return asyncio.Semaphore(self.config.max_concurrent)

    async def executor_for(self, job: TaskSpec) -> Executor:
        """For an agent that runs on this machine."""
        if job.agent_config.external:
            await self.preload("retinue.agent.external")
            from retinue.agent.external import ExternalExecutor

            return ExternalExecutor(self.secrets, self.env)
        if not job.needs_host or "web_fetch" in job.agent_config.tools:
            await self.preload("retinue.models.stream")
        return LocalExecutor(self.models, self.secrets, self.loan.tools)

    def check_usable(self, job: TaskSpec) -> None:
        """For a job that was prepared earlier, perhaps elsewhere."""
        for model in () if job.agent_config.external or job.queue else job.agent_config.models:
            self.models.endpoint(model)

    @cached_property
    def connections(self) -> "Connections":
        from retinue.runner.mcp import Connections

        return Connections(self)

    @cached_property
    def tracing(self) -> "Tracing | None":
        """Nothing is imported unless an exporter is configured, or the program has loaded the SDK itself."""
        has_endpoint = any(os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") for name in ("ENDPOINT", "TRACES_ENDPOINT"))
        has_endpoint &= os.environ.get("OTEL_TRACES_EXPORTER") != "none"
        if not (has_endpoint or "opentelemetry.sdk.trace" in sys.modules):
            return None
        try:
            from retinue.runs.tracing import Tracing

            return Tracing(has_endpoint)
        except ImportError as error:  # the variables may well be meant for another program
            self.diagnostics.log("no traces without the extra `otel`", error=error)
            return None

    @cached_property
    def owner(self) -> owners.Owner:
        return owners.Owner(self.store.path.parent)

    @cached_property
    def host(self) -> Host:
        return Host(self.store.path.parent, self.host_name, Path(well_formed(str(self.paths.project.root))))

    @property
    def redactor(self) -> Redactor:
        return self.secrets.redactor

    def viewer(self) -> Redactor:
        """For what is read from the store, which another process may have written."""
        self.redactor.learn(self.store.transcripts.secrets())
        return self.redactor

    def append(self, agent: str, run_id: str, body: str) -> None:
        self.store.transcripts.append(agent, run_id, body)
        if found := self.redactor.found_in(body):
            self.store.transcripts.add_secrets(agent, found)

    def recover(self) -> None:
        """Mark the runs of dead processes as interrupted, and begin to put their files right in the background."""
        if owners.recover(self.paths.state, self.store):
            self.diagnostics.log("recovered from a dead owner")
            self.changes.notify()
        with suppress(StoreError):
            while self._unrecorded:
                self._unrecorded[-1].record_at_last()
                self._unrecorded.pop()
        if self._salvaging and self._salvaging.done():
            ended, self._salvaging = self._salvaging, None
            ended.result()
        if self._salvaging is None and not self.closed and self._orphaned_chores():
            self._salvaging = asyncio.create_task(self._salvage())

    def _orphaned_chores(self) -> list[tuple[str, str]]:
        return [(run_id, owner) for run_id, owner in self.store.chores.all() if not self.is_alive(owner)]

    async def _salvage(self) -> None:
        try:
            await self.preload("retinue.upkeep.salvage")
            from retinue.upkeep.salvage import take_over

            while orphaned := self._orphaned_chores():
                await take_over(self, orphaned)
        finally:
            self.changes.notify()

    async def salvaged(self) -> None:
        """Wait until the files and reports of dead processes' runs have been put right, whoever is doing that."""
        await self.changes.until(lambda: not self._being_salvaged())

    def _being_salvaged(self) -> list[str]:
        self.recover()
        return [run for run, owner in self.store.chores.all() if owners.SALVAGER in owner or not self.is_alive(owner)]

    def apply_requests(self) -> None:
        """Act on the pauses and stops that anyone has asked of this process's runs."""
        requests = self.store.runs.requests(self.owner.id) if self.live else []
        paused = {record.id for record in requests if record.paused}
        for run_id in paused ^ self._paused:
            if run := self.live.get(run_id):
                run.set_paused(run_id in paused)
        self._paused = paused
        for record in requests:
            if record.stop and (run := self.live.get(record.id)):
                run.stop(record.stop, f"{record.stop} on request")
        self.changes.notify()

    def fault_of(self, run_id: str) -> RetinueError | None:
        """Why the store does not know that a run of this process has ended."""
        self.recover()
        return next((root.fault for root in self._unrecorded if any(run.id == run_id for run in root.walk())), None)

    def is_being_salvaged(self, run_id: str) -> bool:
        """Whether what a crash left of a run's tree is still being put right."""
        root = self.store.runs.get(run_id).root
        return any(self.store.runs.get(run).root == root for run in self._being_salvaged())

    def is_alive(self, owner: str) -> bool:
        return bool(owner) and owners.is_alive(self.paths.state, owner)

    @contextmanager
    def chores(self, run_ids: Sequence[str]) -> Iterator[None]:
        """If the block fails, or this process dies in it, the next process brings these runs' reports up to date."""
        self.store.chores.add(run_ids, self.owner.id)
        yield
        self.store.chores.finish(run_ids, self.owner.id)

    def foreign_claim(self, tree: str, holder: str | None = None) -> str | None:
        """Who else may be writing to a working tree."""
        self.recover()
        return self.rival(tree, holder or self.owner.id)

    def rival(self, tree: str, holder: str) -> str | None:
        rival = self.store.claims.rival(tree, holder)
        return rival and f'run {rival} ("{one_line(self.store.runs.get(rival).title, 60)}")'

    def job_of(self, run_id: str) -> TaskSpec:
        return msgspec.json.decode(self.store.runs.spec(run_id), type=TaskSpec)

    def program_of(self, run_id: str) -> ProgramSpec:
        return msgspec.json.decode(self.store.runs.spec(run_id), type=ProgramSpec)

    async def blocking(self, work: Callable[..., T], *args: Any) -> T:
        """Do work on files or Git on a thread. It can be cancelled while it waits its turn, but not halfway."""
        async with self._threads:
            return await uninterrupted(asyncio.to_thread(work, *args))

    def find(self, reference: str) -> Record:
        """The run that `RUN` or `RUN/TASK` names. `RUN` may be the start of an id."""
        self.recover()
        run_id, *names = well_formed(reference).strip().split("/")
        record = self.store.runs.find(run_id)
        for name in filter(None, names):
            tasks = {child.name: child for child in self.store.runs.children(record.id)}
            if name not in tasks:
                raise unknown("task", name, tasks)
            record = tasks[name]
        return record

    def find_agent_run(self, reference: str, *, live: bool = False) -> Record:
        """As `find`, but a batch stands for its only task, or with `live` for the only one that has not settled."""
        record = self.find(reference)
        while record.agent is None:
            if record.kind == "attempts":
                return chosen(self.store, record)
            children = current_children(self.store, record)
            children = [child for child in children if live and not child.state.settled] or children
            if len(children) != 1:
                choices = ", ".join(f"{record.id}/{child.name}" for child in children[:20])
                raise RetinueError(f"{record.id} has {len(children)} tasks; name one of: {choices}")
            record = children[0]
        return record

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        """Run something for as long as the engine is open."""
        self._background.append(asyncio.create_task(work))

    def forget(self, root: Run) -> None:
        """A tree has settled."""
        for run in root.walk():
            self.live.pop(run.id, None)
        self._unrecorded += [root] if root.fault else []
        self.diagnostics.log("settled", root.id, root.fault, state=root.state, tasks=len(root.children))
        if not (self.closed or root.fault):
            self._pruner.start_if_due()

    async def close(self) -> None:
        """Interrupt what still runs, and release everything."""
        self.closed = True
        await uninterrupted(self._close())

    async def _close(self) -> None:
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        roots = [run for run in self.live.values() if run.parent is None]
        for root in roots:
            root.stop(State.INTERRUPTED, "its engine was closed")
        for root in roots:
            await root.wait()
        if self._salvaging:
            await asyncio.gather(self._salvaging, return_exceptions=True)
        await self._pruner.finish()
        self.changes.close()
        made = vars(self)
        for part in "models", "tracing":
            if made.get(part):
                await made[part].close()
        for part in "store", "owner", "host":
            if part in made:
                made[part].close()
