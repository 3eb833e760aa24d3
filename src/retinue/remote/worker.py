"""`retinue worker`: it takes shifts from a queue, with its own keys, configuration and disk."""

import asyncio
import socket
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from datetime import timedelta
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace
from temporalio import activity, worker
from temporalio.client import Client

from retinue.engine import Engine
from retinue.errors import RetinueError, WorkspaceError, innermost
from retinue.remote import protocol
from retinue.remote.cache import WorkerCheckout
from retinue.remote.callback_client import CallbackClient
from retinue.remote.link import RemoteLink
from retinue.remote.protocol import GitObjects, LeaseRequest, LeaseResult, WorkOrder
from retinue.remote.slots import SlotHold, Slots
from retinue.remote.temporal import BEAT, beating, connect
from retinue.runner.workplaces import access as sites
from retinue.runner.workplaces.base import run_checks
from retinue.steps import uninterrupted
from retinue.texts import clip, well_formed
from retinue.tools.bash import run_command
from retinue.tools.scope import ToolContext, ToolScope
from retinue.work_types import CheckResult, CommandLine
from retinue.workspace import disk, pool

T = TypeVar("T")
_VERSION = version("retinue")
_LAST_SAVE_SECONDS = 5
_OUTPUT_CHARS = 20_000


class Worker:
    def __init__(
        self, engine: Engine, client: Client, slots: int, say: Callable[[str], None], draining: asyncio.Event
    ) -> None:
        self.engine = engine
        self.client = client
        self.slots = Slots(slots)
        self.draining = draining
        self.say = say

    @activity.defn(name=protocol.LEASE)
    async def take(self, data: bytes) -> bytes:
        lease_request = msgspec.json.decode(data, type=LeaseRequest)
        lease = Lease(self, lease_request)
        try:
            await beating(lease.task)
        finally:
            lease.task.cancel()
            try:
                await uninterrupted(asyncio.wait([lease.task]))
            finally:
                lease.hold.give_up()
        try:
            ending = LeaseResult() if lease.task.cancelled() else lease.task.result()
        except Exception as raised:
            error = innermost(raised)
            cause = str(error) if isinstance(error, RetinueError) else repr(error)
            ending = LeaseResult(
                self.engine.redactor.text(well_formed(f"on the worker {socket.gethostname()}: {cause}"))
            )
        self.say(f"{lease_request.run}: {ending.error or 'ended here'}")
        return msgspec.json.encode(ending)


class Lease:
    def __init__(self, taker: Worker, lease_request: LeaseRequest) -> None:
        self.engine = taker.engine
        self.folder = self.engine.paths.run_folder(f"shift-{lease_request.lease}".replace("/", ""))
        self.task = asyncio.create_task(self._work())
        self._worker = taker
        self._lease_request = lease_request
        self.hold = SlotHold(taker.slots)
        self._callbacks = CallbackClient(taker.client, lease_request, self.hold, taker.draining, self.task.cancel)

    def note(self, text: str) -> None:
        self._callbacks.events.append(("note", text))

    def once_for_all(self, name: str, make: Callable[[], T]) -> T:
        """A shift shares nothing with another."""
        return make()

    async def _work(self) -> LeaseResult:
        if self._lease_request.version != _VERSION:
            raise RetinueError(
                f"it is version {_VERSION}, and the run's owner is {self._lease_request.version}; match them"
            )
        await self.hold.take()
        self._worker.say(f"{self._lease_request.run}: began")
        order: WorkOrder = await self._callbacks.ask(protocol.Begin(socket.gethostname()), WorkOrder)
        copy = WorkerCheckout(self.engine, order)
        cwd = copy.root / Path(order.job.cwd).relative_to(order.job.root)
        self.job = replace(order.job, root=str(copy.root), cwd=str(cwd))
        self.engine.secrets.learn_variables(self.job.env)
        try:
            scope, failure = await self._set_up(copy, order)
            if order.commands is not None:
                return LeaseResult(
                    checked=CheckResult(failure) if failure else await self._check(copy, scope, order.commands)
                )
            if failure:
                raise WorkspaceError(f"setup failed: `{self.job.checkout_config.setup}`\n{failure[-1500:]}")
            await self._converse(copy, scope, order)
            return LeaseResult()
        finally:
            await uninterrupted(self.engine.blocking(self._clean_up, copy))

    async def _set_up(self, copy: WorkerCheckout, order: WorkOrder) -> tuple[ToolScope, str | None]:
        blocking = self.engine.blocking
        async with copy.alone():
            while (haves := await blocking(copy.haves)) is not None:
                await blocking(
                    copy.add_objects, await self._callbacks.ask_briefly(protocol.Fetch(copy.since, haves), GitObjects)
                )
        digest, failure = await blocking(copy.check_out), None
        assert copy.checkout
        scope = sites.copy_site(self, copy.checkout.path, copy.source.git_folders, [])
        scope = replace(scope, source=scope.root, source_commit=order.last_commit)
        if digest is not None and (setup := self.job.checkout_config.setup):
            failure = await self._command(setup, replace(scope, cwd=scope.root))
            await blocking(copy.checkout.record_built, "" if failure else digest)
        return scope, failure

    async def _command(self, command: CommandLine, scope: ToolScope) -> str | None:
        async with aclosing(ToolContext(scope, self.engine.secrets)) as ctx:
            result = await run_command(ctx, command, self.job.verify_seconds)
        return clip(self.engine.redactor.text(result.text), _OUTPUT_CHARS) if result.error else None

    async def _check(self, copy: WorkerCheckout, scope: ToolScope, commands: Sequence[CommandLine]) -> CheckResult:
        if (checked := await run_checks(commands, partial(self._command, scope=scope))) != CheckResult():
            return checked
        assert copy.checkout
        return CheckResult(modified=tuple(map(well_formed, (await self.engine.blocking(copy.checkout.modified))[:20])))

    async def _converse(self, copy: WorkerCheckout, scope: ToolScope, order: WorkOrder) -> None:
        executor = await self.engine.executor_for(order.job)
        link = RemoteLink(self.engine, self._callbacks, order, copy)
        try:
            await executor(order.job.agent_config, scope, order.transcript, link)
        finally:
            if copy.unsent:
                self.note(f"{scope.root} on {socket.gethostname()} was kept, for: {', '.join(copy.unsent)}")
            last = asyncio.create_task(link.save(None, with_files=True))
            await uninterrupted(asyncio.wait([last], timeout=_LAST_SAVE_SECONDS))
            last.cancel()
            with suppress(asyncio.CancelledError):
                await last

    def _clean_up(self, copy: WorkerCheckout) -> None:
        copy.close()
        disk.remove(self.folder)


def _free_abandoned(engine: Engine) -> None:
    """What a worker that died had checked out has been taken over elsewhere."""
    for slot in pool.checkout_dirs(engine.paths.state):
        holder = pool.holder(slot) or ""
        if holder and not holder.startswith("r_") and not engine.is_alive(holder):
            pool.give_back(slot, keep_warm=0)


async def serve(engine: Engine, queue: str, slots: int, say: Callable[[str], None], drain: asyncio.Event) -> None:
    """After `drain` is set, each agent finishes its turn and moves to another worker."""
    engine.diagnostics.log("worker started", owner=engine.owner.id)
    await engine.blocking(_free_abandoned, engine)
    taker = Worker(engine, await connect(engine), slots, say, drain)
    unused = worker.FixedSizeSlotSupplier(2)
    poller = worker.Worker(
        taker.client,
        task_queue=queue,
        activities=[taker.take],
        tuner=worker.WorkerTuner.create_composite(
            workflow_supplier=unused,
            activity_supplier=taker.slots,
            local_activity_supplier=unused,
            nexus_supplier=unused,
        ),
        max_heartbeat_throttle_interval=BEAT,
        graceful_shutdown_timeout=timedelta(seconds=engine.config.temporal.drain_seconds),
    )
    polling = asyncio.create_task(poller.run())
    polling.add_done_callback(lambda _: drain.set())
    say(f'Working on the queue "{queue}" at {engine.config.temporal.address}, with {slots} slots.')
    await drain.wait()
    if not polling.done():
        say("Draining.")
        await poller.shutdown()
    try:
        await polling
    except RuntimeError as error:
        raise RetinueError(f"Temporal refused this worker: {error}") from None
