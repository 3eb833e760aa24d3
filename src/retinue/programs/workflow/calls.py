"""A script's calls to agents: each is replayed, resumed or started, and they end one at a time."""

import asyncio
import heapq
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from retinue.documents import convert
from retinue.engine import control
from retinue.engine.admission import admit_children
from retinue.engine.preparation import Preparation
from retinue.engine.reopening import reopen_child
from retinue.engine.run import Run
from retinue.errors import RetinueError, StoreError
from retinue.programs.batch import draft_tasks, start_late
from retinue.programs.names import Names
from retinue.programs.workflow.journal import Journal, digest
from retinue.programs.workflow.options import AgentOptions
from retinue.programs.workflow.sandbox import Request
from retinue.store.runs import Record
from retinue.types import RESUMABLE, State

BY_SCRIPT = "cancelled by its script"
AT_RETURN = "its script returned first"
_STARTS_AT_ONCE = 50


class Call(Struct):
    request: Request
    key: str
    # Its run in an earlier pass, and then in this one.
    record: Record | None
    run: Run | None = None
    steers: list[str] = []
    steered: int = 0
    # Why it has no run, if it ended without one.
    refusal: str | None = None


class Calls:
    def __init__(self, workflow: Run, replay_failures: bool) -> None:
        self._workflow = workflow
        self._engine = workflow.engine
        self._runs = workflow.engine.store.runs
        self._replayable = {State.COMPLETED, *([State.FAILED, State.PARTIAL] if replay_failures else [])}
        earlier = self._runs.children(workflow.id)
        self._journal = Journal(earlier)
        self._names = Names(child.name for child in earlier)
        self._open: dict[int, Call] = {}
        self._unstarted: dict[int, Call] = {}
        # The calls that have ended and that the script has not been told of, by when they ended.
        self._ended: list[tuple[float, int]] = []
        self._one_ended = asyncio.Event()

    def take(self, request: Request) -> None:
        if request.op == "start":
            self._open[request.call] = call = Call(request, *self._journal.match(request.prompt, request.options))
            if call.record and call.record.state in self._replayable:
                self._end(call)
            else:
                self._unstarted[request.call] = call
        elif (known := self._open.get(request.call)) and request.op == "steer":
            known.steers.append(request.text)
            self._steer(known)
        elif known:
            self._cancel(known, BY_SCRIPT)

    async def next_to_end(self) -> Call:
        """Earlier results come first, in their own order. Nothing starts before them, since they may make it moot."""
        if not self._open:
            raise RetinueError("the script is waiting for something that will never happen")
        if not self._ended or self._open[self._ended[0][1]].run:
            await self._start_all()
        while not self._ended:
            self._one_ended.clear()
            await self._one_ended.wait()
        call = self._open.pop(heapq.heappop(self._ended)[1])
        if call.record:
            self._journal.ended(call.record)
        return call

    def close(self) -> list[str]:
        """The script has returned. Gives the names of the calls that this cuts short."""
        cut_short = [call.run.name for call in self._open.values() if call.run and not call.run.state.settled]
        for call in list(self._open.values()):
            self._cancel(call, AT_RETURN)
        self._supersede(self._journal.unmatched())
        return cut_short

    def abandon(self, reason: str) -> None:
        """The script has failed. What is under way can go on once it is mended."""
        for child in self._workflow.children:
            child.stop(
                State.CANCELLED if child.state is State.QUEUED and not child.usage.tokens else State.INTERRUPTED, reason
            )

    async def _start_all(self) -> None:
        preparation = None
        while self._unstarted:
            preparation = preparation or Preparation(self._engine, self._workflow.program.terms)
            for number in list(islice(self._unstarted, _STARTS_AT_ONCE)):
                call = self._unstarted.pop(number)
                try:
                    self._start(call, preparation)
                except StoreError:
                    raise
                except RetinueError as error:
                    call.record, call.refusal = None, str(error)
                    self._end(call)
            await asyncio.sleep(0)
        for note in preparation.notes if preparation else ():
            self._workflow.note(note)

    def _start(self, call: Call, preparation: Preparation) -> None:
        workflow, earlier = self._workflow, call.record
        if not (run := earlier and reopen_child(workflow, earlier)):
            options = convert(call.request.options, AgentOptions)
            name = self._names.after(options.label or f"agent-{call.request.call}")
            [draft] = draft_tasks(preparation, [options.to_task(call.request.prompt, name, workflow.draft.cwd)])
            with self._engine.store.transaction:
                [run] = admit_children(workflow, [replace(draft, key=call.key, phase=options.phase)])
                self._supersede([earlier] if earlier else [])
        call.run = run
        run.cleanup.callback(self._end, call)
        self._steer(call)
        start_late([run])

    def _end(self, call: Call) -> None:
        call.record = self._runs.get(call.run.id) if call.run else call.record
        heapq.heappush(self._ended, ((call.record and call.record.finished) or 0, call.request.call))
        self._one_ended.set()

    def _steer(self, call: Call) -> None:
        """Each has a key of its own, so a script that is resumed does not say it twice."""
        if call.run:
            for number, text in enumerate(call.steers[call.steered :], call.steered):
                call.steered += 1
                key = f"script:{digest(call.run.id, number, text)}"
                control.steer(self._engine, self._runs.get(call.run.id), text, key, everyone=False)

    def _cancel(self, call: Call, reason: str) -> None:
        if call.run:
            call.run.stop(State.CANCELLED, reason)
        elif self._unstarted.pop(call.request.call, None):
            if call.record and call.record.state in RESUMABLE:
                control.give_up(self._engine, call.record, reason)
                call.record = self._runs.get(call.record.id)
            call.refusal = None if call.record else reason
            self._end(call)

    def _supersede(self, records: list[Record]) -> None:
        with self._engine.store.transaction:
            self._runs.supersede([record.id for record in records])
            for record in records:
                control.give_up(self._engine, record, "its script no longer makes this call")
